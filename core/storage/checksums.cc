#include "core/storage/checksums.h"

#include <crc32c/crc32c.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <memory>
#include <optional>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "core/base/status.h"
#include "core/storage/bucket/object_store.h"
#include "core/storage/cache/cached_file.h"

namespace ladle {
namespace {

constexpr size_t kMd5Bytes = 16;
// Four bytes in Base64.
constexpr size_t kCrc32cTextBytes = 8;
// S3's own limit is 5 MiB. A plan may name any size, and each part takes memory.
constexpr uint64_t kMinPartBytes = 64 << 10;

// Nothing if the method is not one of MD5.
std::optional<uint64_t> PartBytesOf(std::string_view method) {
  if (method == Md5Method(0)) return UINT64_MAX;
  uint64_t bytes = 0;
  if (absl::ConsumePrefix(&method, "md5/") && absl::SimpleAtoi(method, &bytes) &&
      bytes >= kMinPartBytes) {
    return bytes;
  }
  return std::nullopt;
}

// What follows the MD5 in an ETag.
std::string EndOfEtag(uint64_t file_bytes, uint64_t part_bytes) {
  return file_bytes <= part_bytes ? "" : absl::StrCat("-", (file_bytes - 1) / part_bytes + 1);
}

bool LooksMadeBy(const FileInfo& file, std::string_view method) {
  std::string_view checksum = file.checksum;
  if (method == kCrc32cMethod) return checksum.size() == kCrc32cTextBytes;
  const std::optional<uint64_t> part_bytes = PartBytesOf(method);
  return part_bytes && absl::ConsumeSuffix(&checksum, EndOfEtag(file.size, *part_bytes)) &&
         checksum.size() == 2 * kMd5Bytes &&
         checksum.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

class Md5 {
 public:
  void Add(std::string_view bytes) {
    works_ = works_ && EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1;
  }

  absl::StatusOr<std::string> Finish() {
    std::array<unsigned char, kMd5Bytes> digest = {};
    if (works_ && EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr) == 1) {
      return std::string(digest.begin(), digest.end());
    }
    return absl::FailedPreconditionError("this machine's OpenSSL does not allow MD5");
  }

 private:
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_ = {EVP_MD_CTX_new(), EVP_MD_CTX_free};
  bool works_ = context_ != nullptr && EVP_DigestInit_ex(context_.get(), EVP_md5(), nullptr) == 1;
};

absl::StatusOr<std::string> Crc32cOf(const File& file) {
  uint32_t crc = 0;
  BlockReader reader(file);
  for (uint64_t at = 0; at < file.size();) {
    LADLE_ASSIGN_OR_RETURN(const std::string_view block, reader.Next());
    crc = crc32c::Extend(crc, reinterpret_cast<const uint8_t*>(block.data()), block.size());
    at += block.size();
  }
  std::string big_endian;
  for (int shift = 24; shift >= 0; shift -= 8) big_endian += static_cast<char>(crc >> shift);
  return absl::Base64Escape(big_endian);
}

// With several parts, it is the MD5 of the parts' MD5s.
absl::StatusOr<std::string> EtagOf(const File& file, uint64_t part_bytes) {
  BlockReader reader(file);
  std::string_view block;
  std::string digests;
  uint64_t left = file.size();
  do {
    Md5 part;
    for (uint64_t wanted = std::min(left, part_bytes); wanted > 0;) {
      if (block.empty()) {
        LADLE_ASSIGN_OR_RETURN(block, reader.Next());
      }
      const std::string_view piece = block.substr(0, wanted);
      part.Add(piece);
      block.remove_prefix(piece.size());
      wanted -= piece.size();
      left -= piece.size();
    }
    LADLE_ASSIGN_OR_RETURN(const std::string digest, part.Finish());
    digests += digest;
  } while (left > 0);
  if (digests.size() > kMd5Bytes) {
    Md5 whole;
    whole.Add(digests);
    LADLE_ASSIGN_OR_RETURN(digests, whole.Finish());
  }
  return absl::BytesToHexString(digests) + EndOfEtag(file.size(), part_bytes);
}

}  // namespace

bool IsChecksumMethod(std::string_view method) {
  return method == kCrc32cMethod || PartBytesOf(method).has_value();
}

absl::StatusOr<std::string> KeptChecksumMethod(std::span<const FileInfo> files) {
  const auto lacks_one = [](const FileInfo& file) { return file.checksum.empty(); };
  if (files.empty() || std::ranges::any_of(files, lacks_one)) return "";
  // If any was uploaded in parts, the largest was.
  const FileInfo& largest = *std::ranges::max_element(files, {}, &FileInfo::size);
  LADLE_ASSIGN_OR_RETURN(ObjectStore* const store, ObjectStore::Get());
  const absl::StatusOr<std::string> told = store->ChecksumMethodOf(largest);
  if (absl::IsUnavailable(told.status())) return At(largest.path, told.status());
  const std::string method = told.value_or("");
  const auto fits = [&](const FileInfo& file) { return LooksMadeBy(file, method); };
  return std::ranges::all_of(files, fits) ? method : "";
}

absl::StatusOr<std::string> ComputeChecksum(const File& file, std::string_view method) {
  if (method == kCrc32cMethod) return Crc32cOf(file);
  const std::optional<uint64_t> part_bytes = PartBytesOf(method);
  if (!part_bytes) return Invalid("unknown kind of checksum ", Quoted(method));
  return EtagOf(file, *part_bytes);
}

}  // namespace ladle
