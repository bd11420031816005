#include "ladle/assemble.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <functional>
#include <numeric>
#include <string_view>

namespace ladle::client {
namespace {

// A tensor stays in lent memory only if it is at least one part in this many of it. Otherwise a
// trainer that collects labels would be holding on to all their images.
constexpr size_t kPartsOfALoan = 32;

// Where one tensor's bytes come from.
struct Source {
  MessageReader read;
  // Null if they come in chunks.
  std::shared_ptr<std::byte> lent = nullptr;
  bool may_keep = false;
};

absl::Status Malformed(std::string_view what) {
  return absl::InternalError(absl::StrCat("the server sent ", what));
}

int64_t Product(std::span<const int64_t> extents) {
  return std::accumulate(extents.begin(), extents.end(), int64_t{1}, std::multiplies());
}

// Calls `consume(bytes, offset)` with each piece of the tensor, straight from where it lies.
template <typename Consumer>
absl::Status ReadChunks(const Source& source, const v1::Tensor& tensor, Consumer consume) {
  if (source.lent != nullptr) {
    consume(
        std::string_view(reinterpret_cast<const char*>(source.lent.get()), tensor.chunked_bytes()),
        0);
    return absl::OkStatus();
  }
  v1::StreamBatchesResponse message;
  for (int64_t offset = 0; offset < tensor.chunked_bytes();) {
    if (absl::Status status = source.read(message); !status.ok()) return status;
    if (message.chunk().empty() || message.chunk().size() > tensor.chunked_bytes() - offset) {
      return Malformed("a chunk of the wrong size");
    }
    for (const std::string_view piece : message.chunk().Chunks()) {
      consume(piece, offset);
      offset += std::ssize(piece);
    }
  }
  return absl::OkStatus();
}

uint16_t ToFloat16(float value) { return std::bit_cast<uint16_t>(static_cast<_Float16>(value)); }

uint16_t ToBfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// A pixel has only 256 values, so each channel's results are looked up.
template <typename Element>
absl::Status ReadAndFinish(const Source& source, const v1::Tensor& tensor, Element (*round)(float),
                           Array& array) {
  const v1::Finish& finish = tensor.finish();
  const int axis = finish.channel_axis();
  const int channels = finish.scale_size();
  if (axis < 0 || axis >= tensor.shape_size() || tensor.shape(axis) != channels ||
      finish.offset_size() != channels || tensor.chunked_bytes() != Product(array.shape)) {
    return Malformed("a compact image that does not fit its shape");
  }
  std::vector<std::array<Element, 256>> tables(channels);
  for (int c = 0; c < channels; ++c) {
    for (int pixel = 0; pixel < 256; ++pixel) {
      tables[c][pixel] = round(static_cast<float>(pixel) * finish.scale(c) + finish.offset(c));
    }
  }
  array.bytes.resize(tensor.chunked_bytes() * sizeof(Element));
  // Neighbouring elements of one channel: a whole plane in CHW, one in HWC.
  const int64_t run = Product(std::span(array.shape).subspan(axis + 1));
  return ReadChunks(source, tensor, [&](std::string_view piece, int64_t offset) {
    const auto* in = reinterpret_cast<const uint8_t*>(piece.data());
    Element* out = array.values<Element>().data() + offset;
    const int64_t size = std::ssize(piece);
    const auto convert = [&](int64_t begin, int64_t end, int64_t stride) {
      const Element* table = tables[(offset + begin) / run % channels].data();
      for (int64_t i = begin; i < end; i += stride) out[i] = table[in[i]];
    };
    constexpr int64_t kCachedElements = 4096;
    for (int64_t begin = 0, end = 0; begin < size; begin = end) {
      end = std::min(size, begin + (run == 1 ? kCachedElements : run - (offset + begin) % run));
      const int stride = run == 1 ? channels : 1;
      for (int c = 0; c < stride; ++c) convert(begin + c, end, stride);
    }
  });
}

template <typename Integer>
absl::Status CopyValues(const v1::Tensor& tensor, Array& array) {
  array.bytes.resize(tensor.values_size() * sizeof(Integer));
  std::ranges::copy(tensor.values(), array.values<Integer>().begin());
  return absl::OkStatus();
}

absl::Status ReadTensor(const Source& source, const v1::Tensor& tensor, bool finish, Array& array) {
  array.dtype = tensor.dtype();
  array.shape.assign(tensor.shape().begin(), tensor.shape().end());
  array.text_bytes = tensor.text_bytes();
  array.finish.reset();
  if (tensor.chunked_bytes() == 0) {
    if (array.dtype == v1::DATA_TYPE_BOOL) return CopyValues<uint8_t>(tensor, array);
    if (array.dtype == v1::DATA_TYPE_INT32) return CopyValues<int32_t>(tensor, array);
    return CopyValues<int64_t>(tensor, array);
  }
  if (tensor.has_finish() && finish) {
    if (array.dtype == v1::DATA_TYPE_FLOAT16)
      return ReadAndFinish(source, tensor, ToFloat16, array);
    if (array.dtype == v1::DATA_TYPE_BFLOAT16)
      return ReadAndFinish(source, tensor, ToBfloat16, array);
    if (array.dtype == v1::DATA_TYPE_FLOAT64) {
      return ReadAndFinish<double>(
          source, tensor, [](float value) -> double { return value; }, array);
    }
    return ReadAndFinish<float>(source, tensor, [](float value) { return value; }, array);
  }
  if (tensor.has_finish()) {
    array.dtype = v1::DATA_TYPE_UINT8;
    array.finish = tensor.finish();
  }
  if (source.may_keep) {
    array.bytes.Borrow(source.lent, tensor.chunked_bytes());
    return absl::OkStatus();
  }
  array.bytes.resize(tensor.chunked_bytes());
  return ReadChunks(source, tensor, [&](std::string_view piece, int64_t offset) {
    std::memcpy(array.bytes.data() + offset, piece.data(), piece.size());
  });
}

}  // namespace

absl::StatusOr<Arrival> ReadHeader(MessageReader read, Borrower* borrower) {
  v1::StreamBatchesResponse first;
  if (absl::Status status = read(first); !status.ok()) return status;
  if (!first.has_header()) return Malformed("a chunk in place of a header");
  Arrival arrival = {std::move(*first.mutable_header())};
  if (!first.has_loan()) return arrival;
  if (borrower == nullptr) return Malformed("a loan that nobody asked for");
  absl::StatusOr<Borrower::Lease> lease = borrower->Borrow(first.loan());
  if (!lease.ok()) return lease.status();
  arrival.lease = *std::move(lease);
  arrival.offsets.assign(first.loan().offsets().begin(), first.loan().offsets().end());
  return arrival;
}

absl::Status Assemble(MessageReader read, const Arrival& arrival, bool finish, Batch& batch) {
  batch.step = arrival.header.step();
  const Borrower::Lease& lease = arrival.lease;
  auto next_offset = arrival.offsets.begin();
  std::map<std::string, Array> previous = std::exchange(batch.fields, {});
  for (const v1::Tensor& tensor : arrival.header.tensors()) {
    Source source = {read};
    if (const size_t size = tensor.chunked_bytes(); size > 0 && lease.data != nullptr) {
      const size_t offset = next_offset == arrival.offsets.end() ? lease.size : *next_offset++;
      if (offset > lease.size || size > lease.size - offset) {
        return Malformed("a loan that does not fit its batch");
      }
      source.lent = {lease.data, lease.data.get() + offset};
      source.may_keep = lease.may_keep && size >= lease.size / kPartsOfALoan;
    }
    Array& array = batch.fields[tensor.name()] = std::move(previous[tensor.name()]);
    if (absl::Status status = ReadTensor(source, tensor, finish, array); !status.ok())
      return status;
  }
  return absl::OkStatus();
}

absl::Status Skip(MessageReader read, const Arrival& arrival) {
  if (arrival.lease.data != nullptr) return absl::OkStatus();
  for (const v1::Tensor& tensor : arrival.header.tensors()) {
    absl::Status status = ReadChunks({read}, tensor, [](std::string_view, int64_t) {});
    if (!status.ok()) return status;
  }
  return absl::OkStatus();
}

}  // namespace ladle::client
