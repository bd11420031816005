#include "core/codec/tiff_strips.h"

#include <tiffio.h>

#include <cstdio>
#include <memory>
#include <new>

#include "core/codec/tiff_tags.h"

namespace ladle {
namespace {

// As in OpenCV.
constexpr tmsize_t kMaxStripBytes = 1 << 30;

struct Cursor {
  std::string_view bytes;
  toff_t at = 0;
};

tmsize_t Read(thandle_t handle, void* to, tmsize_t count) {
  Cursor& cursor = *static_cast<Cursor*>(handle);
  if (cursor.at >= cursor.bytes.size()) return 0;
  const size_t copied = cursor.bytes.copy(static_cast<char*>(to), count, cursor.at);
  cursor.at += copied;
  return static_cast<tmsize_t>(copied);
}

toff_t SizeOf(thandle_t handle) { return static_cast<Cursor*>(handle)->bytes.size(); }

toff_t Seek(thandle_t handle, toff_t offset, int whence) {
  Cursor& cursor = *static_cast<Cursor*>(handle);
  if (whence == SEEK_CUR) offset += cursor.at;
  if (whence == SEEK_END) offset += cursor.bytes.size();
  return cursor.at = offset;
}

std::unique_ptr<TIFF, void (*)(TIFF*)> OpenQuietly(Cursor& cursor) {
  const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                             TIFFOpenOptionsFree);
  if (options == nullptr) throw std::bad_alloc();
  const TIFFErrorHandlerExtR ignore = [](TIFF*, void*, const char*, const char*, va_list) {
    return 1;
  };
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), ignore, nullptr);
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), ignore, nullptr);
  const auto write = [](thandle_t, void*, tmsize_t) -> tmsize_t { return 0; };
  const auto close = [](thandle_t) { return 0; };
  return {TIFFClientOpenExt("", "rm", &cursor, Read, write, Seek, close, SizeOf, nullptr, nullptr,
                            options.get()),
          TIFFClose};
}

}  // namespace

bool TiffStripsAreSound(std::string_view tiff) {
  Cursor cursor = {tiff};
  const auto file = OpenQuietly(cursor);
  if (file == nullptr) return false;
  // Subsampled JPEG strips can only be read whole as RGB.
  if (ReadTiffTag(tiff, TiffTag::kCompression) == COMPRESSION_JPEG) {
    TIFFSetField(file.get(), TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
  }
  const bool is_tiled = TIFFIsTiled(file.get()) != 0;
  const tmsize_t bytes = (is_tiled ? TIFFTileSize : TIFFStripSize)(file.get());
  if (bytes <= 0 || bytes > kMaxStripBytes) return false;
  const auto strip = std::make_unique_for_overwrite<char[]>(bytes);
  const uint32_t count = (is_tiled ? TIFFNumberOfTiles : TIFFNumberOfStrips)(file.get());
  const auto read = is_tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip;
  for (uint32_t i = 0; i < count; ++i) {
    if (read(file.get(), i, strip.get(), bytes) < 0) return false;
  }
  return true;
}

}  // namespace ladle
