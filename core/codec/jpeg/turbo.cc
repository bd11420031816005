#include "core/codec/jpeg/turbo.h"

#include <turbojpeg.h>

#include <memory>
#include <new>

#include "core/codec/limits.h"

namespace ladle {
namespace {

using Library = std::unique_ptr<void, void (*)(tjhandle)>;

// A library that was used before would lend the last image's tables to one that lacks its own.
Library NewLibrary(TJINIT purpose) {
  Library library(tj3Init(purpose), tj3Destroy);
  if (library == nullptr) throw std::bad_alloc();
  return library;
}

// What the library has allocated for its result.
struct Output {
  Output() = default;
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;
  ~Output() { tj3Free(data); }

  std::string ToString() const { return {reinterpret_cast<const char*>(data), bytes}; }

  unsigned char* data = nullptr;
  size_t bytes = 0;
};

const uint8_t* BytesOf(std::string_view text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}

// An APP1 segment with a big-endian TIFF directory, whose one entry is the orientation.
std::string ExifSegment(int orientation) {
  using std::string_literals::operator""s;
  return "\xff\xe1\0\x22"s + "Exif\0\0MM\0*\0\0\0\x08"s + "\0\x01\x01\x12\0\x03\0\0\0\x01\0"s +
         static_cast<char>(orientation) + std::string(6, '\0');
}

}  // namespace

std::string EncodeJpeg(ImageView image, int quality, Chroma chroma) {
  const Library library = NewLibrary(TJINIT_COMPRESS);
  tj3Set(library.get(), TJPARAM_QUALITY, quality);
  tj3Set(library.get(), TJPARAM_SUBSAMP, chroma == Chroma::kFull ? TJSAMP_444 : TJSAMP_420);
  Output output;
  // With valid settings, only memory can run out.
  if (tj3Compress8(library.get(), image.data, image.size.width, static_cast<int>(image.stride),
                   image.size.height, TJPF_RGB, &output.data, &output.bytes) != 0) {
    throw std::bad_alloc();
  }
  return output.ToString();
}

std::optional<std::string> RewriteAsBaseline(std::string_view jpeg, int orientation) {
  const Library library = NewLibrary(TJINIT_TRANSFORM);
  tj3Set(library.get(), TJPARAM_SCANLIMIT, kMaxScans);
  tjtransform transform = {};
  transform.options = TJXOPT_COPYNONE;
  Output output;
  const int result = tj3Transform(library.get(), BytesOf(jpeg), jpeg.size(), 1, &output.data,
                                  &output.bytes, &transform);
  if (result != 0 && tj3GetErrorCode(library.get()) != TJERR_WARNING) return std::nullopt;
  constexpr size_t kStartMarkerBytes = 2;
  if (output.bytes < kStartMarkerBytes) return std::nullopt;
  std::string rewritten = output.ToString();
  if (orientation != 1) rewritten.insert(kStartMarkerBytes, ExifSegment(orientation));
  return rewritten;
}

std::optional<ImageView> DecodeReducedJpeg(std::string_view jpeg, int divisor,
                                           ImageBuffer& buffer) {
  const Library owner = NewLibrary(TJINIT_DECOMPRESS);
  tjhandle library = owner.get();
  tj3Set(library, TJPARAM_STOPONWARNING, 1);
  tj3Set(library, TJPARAM_SCANLIMIT, kMaxScans);
  const tjscalingfactor factor = {1, divisor};
  if (tj3DecompressHeader(library, BytesOf(jpeg), jpeg.size()) != 0 ||
      tj3Get(library, TJPARAM_LOSSLESS) != 0 || tj3Get(library, TJPARAM_PRECISION) != 8 ||
      tj3SetScalingFactor(library, factor) != 0) {
    return std::nullopt;
  }
  const MutableImageView pixels =
      buffer.Reset({TJSCALED(tj3Get(library, TJPARAM_JPEGHEIGHT), factor),
                    TJSCALED(tj3Get(library, TJPARAM_JPEGWIDTH), factor)});
  if (tj3Decompress8(library, BytesOf(jpeg), jpeg.size(), pixels.data,
                     static_cast<int>(pixels.stride), TJPF_RGB) == 0) {
    return pixels;
  }
  // The caller's other way gives other pixels, so a passing lack of memory must not lead to it.
  if (std::string_view(tj3GetErrorStr(library)).starts_with("Insufficient memory")) {
    throw std::bad_alloc();
  }
  return std::nullopt;
}

}  // namespace ladle
