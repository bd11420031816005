#include "core/codec/formats.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "core/codec/byte_order.h"
#include "core/codec/jpeg/segments.h"
#include "core/codec/limits.h"

namespace ladle {
namespace {

using std::string_view_literals::operator""sv;

struct Signature {
  std::string_view name;
  std::string_view bytes;
  size_t offset = 0;
};

// OpenCV knows more, but decodes some of those through temporary files.
constexpr auto kFormats = std::to_array<Signature>({{"JPEG", "\xff\xd8"},
                                                    {"PNG", "\x89PNG"},
                                                    {"BMP", "BM"},
                                                    {"GIF", "GIF8"},
                                                    {"TIFF", "II*\0"sv},
                                                    {"TIFF", "MM\0*"sv},
                                                    {"TIFF", "II+\0"sv},
                                                    {"TIFF", "MM\0+"sv}});

constexpr auto kOtherContent =
    std::to_array<Signature>({{"a HEIC image", "ftyphe", 4},
                              {"a HEIF image", "ftypmif1", 4},
                              {"a JPEG 2000 image", "jP  \r\n", 4},
                              {"a JPEG XL image", "JXL \r\n", 4},
                              {"a JPEG XL image", "\xff\x0a"},
                              {"a DICOM file", "DICM", 128},
                              {"a NumPy file", "\x93NUMPY"},
                              {"a Git LFS pointer", "version https://git-lfs"}});

std::string_view Match(std::span<const Signature> signatures, std::string_view bytes) {
  const auto found = std::ranges::find_if(signatures, [&](const Signature& signature) {
    return BytesAt(bytes, signature.offset, signature.bytes.size()) == signature.bytes;
  });
  return found == signatures.end() ? "" : found->name;
}

// The `ftyp` box has the file's main brand, a version, and the other brands that it conforms to.
bool HasBrand(std::string_view file, std::string_view start) {
  if (BytesAt(file, 4, 4) != "ftyp") return false;
  const uint64_t end = std::min<uint64_t>(BigEndian(file, 0, 4), kSignatureBytes);
  for (uint64_t at = 8; at < end; at += at == 8 ? 8 : 4) {
    if (BytesAt(file, at, 4).starts_with(start)) return true;
  }
  return false;
}

bool IsAvif(std::string_view file) { return HasBrand(file, "avif") || HasBrand(file, "avis"); }

Size Sides(uint64_t height, uint64_t width) {
  return {static_cast<int>(std::min<uint64_t>(height, INT32_MAX)),
          static_cast<int>(std::min<uint64_t>(width, INT32_MAX))};
}

Size WebpSize(std::string_view webp) {
  constexpr uint64_t k14Bits = 0x3fff;
  if (LittleEndian(webp, 4, 4) + 8 > webp.size()) return {};
  const std::string_view kind = BytesAt(webp, 12, 4);
  if (kind == "VP8X") return Sides(LittleEndian(webp, 27, 3) + 1, LittleEndian(webp, 24, 3) + 1);
  if (kind == "VP8 ") {
    return Sides(LittleEndian(webp, 28, 2) & k14Bits, LittleEndian(webp, 26, 2) & k14Bits);
  }
  const uint64_t sides = LittleEndian(webp, 21, 4);
  return kind == "VP8L" ? Sides((sides >> 14 & k14Bits) + 1, (sides & k14Bits) + 1) : Size();
}

Size BmpSize(std::string_view bmp) {
  constexpr uint64_t kOs2HeaderBytes = 12;
  if (LittleEndian(bmp, 14, 4) == kOs2HeaderBytes) {
    return Sides(LittleEndian(bmp, 20, 2), LittleEndian(bmp, 18, 2));
  }
  // The height is negative if the top row comes first.
  const int64_t height = static_cast<int32_t>(LittleEndian(bmp, 22, 4));
  return Sides(std::abs(height), LittleEndian(bmp, 18, 4));
}

// Width, height and the value of white are decimal, among white space and comments.
std::array<uint64_t, 3> PnmHeader(std::string_view pnm) {
  std::array<uint64_t, 3> numbers = {};
  size_t at = 2;
  for (uint64_t& number : numbers) {
    while (at < pnm.size() && !absl::ascii_isdigit(pnm[at])) {
      at = pnm[at] == '#' ? pnm.find_first_of("\r\n", at) : at + 1;
    }
    for (; at < pnm.size() && absl::ascii_isdigit(pnm[at]); ++at) {
      number = std::min<uint64_t>(10 * number + pnm[at] - '0', INT32_MAX);
    }
  }
  return numbers;
}

Size PnmSize(std::string_view pnm) {
  const auto header = PnmHeader(pnm);
  return Sides(header[1], header[0]);
}

// Without pixels if the header is not in order.
Size DeclaredSize(std::string_view encoded, std::string_view format) {
  if (format == "PNG") return Sides(BigEndian(encoded, 20, 4), BigEndian(encoded, 16, 4));
  if (format == "GIF") return Sides(LittleEndian(encoded, 8, 2), LittleEndian(encoded, 6, 2));
  if (format == "WebP") return WebpSize(encoded);
  if (format == "BMP") return BmpSize(encoded);
  return format == "PNM" ? PnmSize(encoded) : Size();
}

std::string WithArticle(std::string_view format) {
  return absl::StrCat(format == "AVIF" ? "an " : "a ", format);
}

std::string Guess(std::string_view bytes) {
  constexpr size_t kMinBase64Bytes = 32;
  if (const std::string_view format = FormatOf(bytes); !format.empty()) {
    return absl::StrCat(WithArticle(format), " image");
  }
  if (const std::string_view name = Match(kOtherContent, bytes); !name.empty()) {
    return std::string(name);
  }
  std::string decoded;
  if (bytes.size() < kMinBase64Bytes ||
      !(absl::Base64Unescape(bytes, &decoded) || absl::WebSafeBase64Unescape(bytes, &decoded))) {
    return "";
  }
  const std::string_view format = FormatOf(decoded);
  if (!format.empty()) return absl::StrCat("base64 text of ", WithArticle(format), " image");
  return absl::StrCat("base64 text of ", decoded.size(), " bytes, perhaps of raw pixels");
}

}  // namespace

std::string_view FormatOf(std::string_view encoded) {
  if (encoded.starts_with("RIFF") && BytesAt(encoded, 8, 4) == "WEBP") return "WebP";
  if (encoded.size() > 2 && encoded[0] == 'P' && encoded[1] >= '1' && encoded[1] <= '6' &&
      absl::ascii_isspace(encoded[2])) {
    return "PNM";
  }
  const std::string_view format = Match(kFormats, encoded);
  return format.empty() && IsAvif(encoded) ? "AVIF" : format;
}

bool IsHeic(std::string_view encoded) {
  return (HasBrand(encoded, "hei") || HasBrand(encoded, "hev")) && FormatOf(encoded).empty();
}

absl::StatusOr<Size> CheckedSize(std::string_view encoded) {
  const std::string_view format = FormatOf(encoded);
  const Size size = DeclaredSize(encoded, format);
  if (size.pixels() == 0) return DamagedImage(format);
  LADLE_RETURN_IF_ERROR(CheckDeclaredSize(size));
  if (format == "PNG" && FindFramedPngChunk(encoded, "IEND").empty()) return DamagedImage(format);
  if (format == "PNM" && PnmMaxValue(encoded) == 0) return DamagedImage(format);
  return size;
}

int PnmMaxValue(std::string_view pnm) {
  const bool is_bitmap = pnm[1] == '1' || pnm[1] == '4';
  return is_bitmap ? 1 : static_cast<int>(PnmHeader(pnm)[2]);
}

std::string DescribeBytes(std::string_view bytes) {
  const std::string guess = Guess(bytes);
  return absl::StrCat("its ", bytes.size(), " bytes start with ", Quoted(bytes.substr(0, 16)),
                      guess.empty() ? "" : " and look like ", guess);
}

}  // namespace ladle
