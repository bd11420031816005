#include "core/formats/parquet/arrow/chunk_cursor.h"

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/memory_pool.h>
#include <arrow/util/float16.h>
#include <parquet/column_page.h>
#include <parquet/column_reader.h>
#include <parquet/encoding.h>
#include <parquet/schema.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <stdexcept>

#include "absl/strings/str_cat.h"

namespace ladle {
namespace {

// Dictionaries and run lengths let a few bytes stand for a row of any size.
constexpr uint64_t kMaxCellBytes = 1 << 30;

std::string_view ViewOf(const uint8_t* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

// A chunk's bytes. libparquet does not tell where a page lies, but the last thing that it reads
// before it hands a page over is that page's body.
class ChunkStream final : public arrow::io::InputStream {
 public:
  ChunkStream(const File& file, int64_t start, int64_t bytes, int64_t window_bytes)
      : file_(file), position_(start), end_(start + bytes), window_bytes_(window_bytes) {}

  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }
  arrow::Result<int64_t> Tell() const override { return position_; }

  arrow::Result<std::string_view> Peek(int64_t bytes) override {
    bytes = std::clamp<int64_t>(bytes, 0, end_ - position_);
    if (bytes > window_->size()) ARROW_RETURN_NOT_OK(Widen(bytes));
    return ViewOf(window_->data(), bytes);
  }

  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t bytes) override {
    ARROW_ASSIGN_OR_RAISE(last_read_, Peek(bytes));
    const int64_t count = std::ssize(last_read_);
    window_ = arrow::SliceBuffer(whole_, whole_->size() - window_->size() + count);
    position_ += count;
    return arrow::SliceBuffer(whole_, whole_->size() - window_->size() - count, count);
  }

  arrow::Result<int64_t> Read(int64_t bytes, void* out) override {
    ARROW_ASSIGN_OR_RAISE(const auto read, Read(bytes));
    std::memcpy(out, read->data(), read->size());
    return read->size();
  }

  int64_t position() const { return position_; }
  std::string_view last_read() const { return last_read_; }
  // An error of storage, which must not pass for damage.
  const absl::Status& failure() const { return failure_; }

 private:
  arrow::Status Widen(int64_t bytes) {
    const int64_t size = std::min(bytes + window_bytes_, end_ - position_);
    const int64_t held = window_->size();
    // Unlike Arrow's own allocator, the system's gives its memory back when indexing is over.
    ARROW_ASSIGN_OR_RAISE(const std::shared_ptr<arrow::Buffer> wider,
                          arrow::AllocateBuffer(size, arrow::system_memory_pool()));
    char* const out = reinterpret_cast<char*>(wider->mutable_data());
    std::copy_n(window_->data(), held, wider->mutable_data());
    const absl::StatusOr<size_t> count =
        file_.ReadAt(position_ + held, absl::MakeSpan(out + held, size - held));
    failure_ = count.status();
    if (count.value_or(0) != size - held) return arrow::Status::IOError("the file has shrunk");
    window_ = whole_ = wider;
    return arrow::Status::OK();
  }

  const File& file_;
  int64_t position_;
  const int64_t end_;
  const int64_t window_bytes_;
  // The bytes last fetched, and their end from `position_` on.
  std::shared_ptr<arrow::Buffer> whole_ = std::make_shared<arrow::Buffer>("");
  std::shared_ptr<arrow::Buffer> window_ = whole_;
  std::string_view last_read_;
  absl::Status failure_;
};

// Shows each page to the sink on its way to the decoder.
class WatchedPages final : public parquet::PageReader {
 public:
  WatchedPages(std::shared_ptr<ChunkStream> stream, const parquet::ColumnChunkMetaData& chunk,
               ColumnSink& sink)
      : stream_(std::move(stream)),
        codec_(chunk.compression()),
        holds_bytes_(chunk.type() == parquet::Type::BYTE_ARRAY),
        sink_(sink) {
    properties_.set_page_checksum_verification(true);
    pages_ = PageReader::Open(stream_, chunk.num_values(), codec_, properties_);
  }

  std::shared_ptr<parquet::Page> NextPage() override {
    std::shared_ptr<parquet::Page> page;
    // The decoder would take a page without values for the end of the column.
    do {
      page_offset_ = stream_->position();
      page = pages_->NextPage();
    } while (page != nullptr && page->type() != parquet::PageType::DICTIONARY_PAGE &&
             static_cast<const parquet::DataPage&>(*page).num_values() == 0);
    if (page != nullptr) Show(*page);
    return page;
  }

  void set_max_page_header_size(uint32_t size) override { pages_->set_max_page_header_size(size); }

  int64_t page_offset() const { return page_offset_; }

 private:
  void Show(const parquet::Page& page) {
    size_t levels = 0;
    if (page.type() == parquet::PageType::DATA_PAGE_V2) {
      // These come before the values, and are never compressed.
      const auto& v2 = static_cast<const parquet::DataPageV2&>(page);
      levels = int64_t{v2.definition_levels_byte_length()} + v2.repetition_levels_byte_length();
    }
    std::vector<std::string_view> dictionary;
    if (holds_bytes_ && page.type() == parquet::PageType::DICTIONARY_PAGE) {
      const int count = static_cast<const parquet::DictionaryPage&>(page).num_values();
      const auto decoder =
          parquet::MakeTypedDecoder<parquet::ByteArrayType>(parquet::Encoding::PLAIN);
      decoder->SetData(count, page.data(), page.size());
      for (parquet::ByteArray value; decoder->Decode(&value, 1) == 1;) {
        dictionary.push_back(ViewOf(value.ptr, value.len));
      }
    }
    const std::string_view stored = stream_->last_read().substr(levels);
    sink_.AddPage({.stored_offset = stream_->position() - stored.size(),
                   .stored = stored,
                   .content = ViewOf(page.data(), page.size()).substr(levels),
                   .codec = codec_,
                   .is_snappy = codec_ == parquet::Compression::SNAPPY,
                   .dictionary = dictionary});
  }

  const std::shared_ptr<ChunkStream> stream_;
  const parquet::Compression::type codec_;
  const bool holds_bytes_;
  ColumnSink& sink_;
  parquet::ReaderProperties properties_{arrow::system_memory_pool()};
  std::unique_ptr<PageReader> pages_;
  int64_t page_offset_ = 0;
};

// The definition level from which a row has a value, or a list that may be empty.
int16_t LevelOfPresence(const parquet::ColumnDescriptor& column) {
  int16_t presence = column.max_definition_level();
  int16_t level = presence;
  for (const auto* node = column.schema_node().get(); node->parent() != nullptr;
       node = node->parent()) {
    if (!node->is_required()) --level;
    if (node->is_repeated()) presence = level;
  }
  return presence;
}

template <typename Type>
class Cursor final : public ColumnCursor {
 public:
  Cursor(const parquet::ColumnDescriptor& column, std::shared_ptr<ChunkStream> stream,
         std::unique_ptr<WatchedPages> pages, ColumnSink& sink)
      : column_(column),
        presence_(LevelOfPresence(column)),
        is_float_(KindOf(column) == Record::Kind::kFloats),
        is_unsigned_(column.sort_order() == parquet::SortOrder::UNSIGNED),
        stream_(std::move(stream)),
        pages_(*pages),
        reader_(std::static_pointer_cast<parquet::TypedColumnReader<Type>>(
            parquet::ColumnReader::Make(&column, std::move(pages), arrow::system_memory_pool()))),
        sink_(sink) {
    // No double holds more digits.
    for (int i = 0; i < std::min(column.type_scale(), 308); ++i) divisor_ *= 10;
  }

  absl::StatusOr<bool> NextRow() override {
    absl::StatusOr<bool> present = Caught([&]() -> absl::StatusOr<bool> { return ReadRow(); });
    if (!stream_->failure().ok()) return stream_->failure();
    if (!absl::IsDataLoss(present.status())) return present;
    return absl::DataLossError(absl::StrCat("the page at byte ", pages_.page_offset(),
                                            " is damaged: ", present.status().message()));
  }

 private:
  static constexpr int kBatch = 256;

  bool ReadRow() {
    if (!HasLevel()) throw std::runtime_error("the column ends before its row group does");
    const bool present = definitions_[level_] >= presence_;
    cell_bytes_ = 0;
    do {
      if (definitions_[level_++] == column_.max_definition_level()) {
        if (value_ == num_values_) throw std::runtime_error("it has too few values");
        Give(values_[value_++]);
      }
      Count(sizeof(int64_t));
    } while (column_.max_repetition_level() > 0 && HasLevel() && repetitions_[level_] > 0);
    return present;
  }

  // A batch never spans pages, so its values lie in the page that the sink saw last.
  bool HasLevel() {
    if (level_ < num_levels_) return true;
    level_ = value_ = 0;
    num_levels_ = reader_->ReadBatch(kBatch, definitions_.data(), repetitions_.data(),
                                     values_.data(), &num_values_);
    return num_levels_ > 0;
  }

  void Count(size_t bytes) {
    cell_bytes_ += bytes;
    if (cell_bytes_ > kMaxCellBytes) throw std::runtime_error("it gives one row more than 1 GiB");
  }

  void Give(bool value) { sink_.AddInteger(value ? 1 : 0); }
  void Give(int32_t value) { Give(is_unsigned_ ? int64_t{static_cast<uint32_t>(value)} : value); }
  void Give(int64_t value) {
    if (is_float_) return sink_.AddFloat(static_cast<double>(value) / divisor_);
    sink_.AddInteger(value);
  }
  void Give(const parquet::Int96& value) { sink_.AddInteger(Int96GetNanoSeconds(value)); }
  void Give(float value) { sink_.AddFloat(value); }
  void Give(double value) { sink_.AddFloat(value); }
  void Give(const parquet::ByteArray& value) {
    Count(value.len);
    sink_.AddBytes(ViewOf(value.ptr, value.len));
  }
  void Give(const parquet::FixedLenByteArray& value) {
    const int length = column_.type_length();
    if (!is_float_) return Give(parquet::ByteArray(length, value.ptr));
    if (column_.logical_type()->is_float16()) {
      return sink_.AddFloat(arrow::util::Float16::FromLittleEndian(value.ptr).ToDouble());
    }
    // A decimal, in two's complement with its highest byte first.
    double number = value.ptr[0] < 0x80 ? 0 : -1;
    for (int i = 0; i < length; ++i) number = number * 256 + value.ptr[i];
    sink_.AddFloat(number / divisor_);
  }

  const parquet::ColumnDescriptor& column_;
  const int16_t presence_;
  const bool is_float_;
  const bool is_unsigned_;
  double divisor_ = 1;
  const std::shared_ptr<ChunkStream> stream_;
  const WatchedPages& pages_;
  const std::shared_ptr<parquet::TypedColumnReader<Type>> reader_;
  ColumnSink& sink_;

  std::array<int16_t, kBatch> definitions_ = {};
  std::array<int16_t, kBatch> repetitions_ = {};
  std::array<typename Type::c_type, kBatch> values_ = {};
  int64_t num_levels_ = 0;
  int64_t num_values_ = 0;
  int64_t level_ = 0;
  int64_t value_ = 0;
  uint64_t cell_bytes_ = 0;
};

}  // namespace

Record::Kind KindOf(const parquet::ColumnDescriptor& column) {
  const parquet::Type::type type = column.physical_type();
  if (type == parquet::Type::BYTE_ARRAY) return Record::Kind::kBytes;
  if (type == parquet::Type::FLOAT || type == parquet::Type::DOUBLE ||
      column.logical_type()->is_float16() || column.logical_type()->is_decimal()) {
    return Record::Kind::kFloats;
  }
  return type == parquet::Type::FIXED_LEN_BYTE_ARRAY ? Record::Kind::kBytes
                                                     : Record::Kind::kIntegers;
}

int64_t OffsetOf(const parquet::ColumnChunkMetaData& chunk) {
  const bool has_dictionary = chunk.has_dictionary_page() && chunk.dictionary_page_offset() > 0;
  return has_dictionary ? std::min(chunk.data_page_offset(), chunk.dictionary_page_offset())
                        : chunk.data_page_offset();
}

std::unique_ptr<ColumnCursor> OpenChunk(const File& file, const parquet::FileMetaData& footer,
                                        int group, int column, ColumnSink& sink) {
  const auto chunk = footer.RowGroup(group)->ColumnChunk(column);
  const parquet::ColumnDescriptor& described = *footer.schema()->Column(column);
  const int64_t start = OffsetOf(*chunk);
  const int64_t bytes = chunk->total_compressed_size();
  if (start < 0 || bytes < 0 || start > file.size() || bytes > file.size() - start) {
    throw std::runtime_error("the footer puts its pages outside the file");
  }
  // A bucket wants few requests, but all the columns of a file are open at once.
  const int64_t window = std::min(4 << 20, (32 << 20) / footer.num_columns());
  auto stream = std::make_shared<ChunkStream>(file, start, bytes, window);
  auto pages = std::make_unique<WatchedPages>(stream, *chunk, sink);
  const auto make = [&]<typename Type>(Type) -> std::unique_ptr<ColumnCursor> {
    return std::make_unique<Cursor<Type>>(described, stream, std::move(pages), sink);
  };
  switch (described.physical_type()) {
    case parquet::Type::BOOLEAN:
      return make(parquet::BooleanType());
    case parquet::Type::INT32:
      return make(parquet::Int32Type());
    case parquet::Type::INT64:
      return make(parquet::Int64Type());
    case parquet::Type::INT96:
      return make(parquet::Int96Type());
    case parquet::Type::FLOAT:
      return make(parquet::FloatType());
    case parquet::Type::DOUBLE:
      return make(parquet::DoubleType());
    case parquet::Type::BYTE_ARRAY:
      return make(parquet::ByteArrayType());
    case parquet::Type::FIXED_LEN_BYTE_ARRAY:
      return make(parquet::FLBAType());
    default:
      throw std::runtime_error("the footer gives it no known type");
  }
}

}  // namespace ladle
