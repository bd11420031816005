#include "core/data/reader.h"

#include "absl/strings/str_cat.h"
#include "core/base/hash.h"

namespace ladle {

absl::Span<char> ReadBuffer::Reset(size_t bytes) {
  constexpr size_t kKeptBytes = 16 << 20;
  if (bytes_.size() > kKeptBytes && bytes < bytes_.size() / 4) std::string().swap(bytes_);
  if (bytes_.size() < bytes) bytes_.resize(bytes);
  return {bytes_.data(), bytes};
}

std::string Reader::Place(int64_t index) const { return PlaceOf(Locate(index)); }

std::string Reader::HashForPlans() const {
  return manifest_.hash_by_method.empty() ? HashAsText(manifest_.records_hash)
                                          : manifest_.hash_by_method;
}

absl::StatusOr<bool> Reader::HasHash(std::string_view hash) const { return hash == HashForPlans(); }

std::string PlaceOf(const Reader::Location& at) {
  return absl::StrCat(at.file, ", record ", at.record_in_file, ", byte ", at.byte_offset);
}

}  // namespace ladle
