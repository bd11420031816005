#include "core/codec/other/reduced_webp.h"

#include <webp/decode.h>

#include <cerrno>
#include <new>

#include "core/codec/formats.h"
#include "core/codec/jpeg/segments.h"

namespace ladle {

bool IsLossyWebp(std::string_view encoded) {
  return FormatOf(encoded) == "WebP" && !FindWebpChunk(encoded, "VP8 ").empty();
}

std::optional<ImageView> DecodeReducedWebp(std::string_view webp, Size size, ImageBuffer& buffer) {
  const MutableImageView pixels = buffer.Reset(size);
  WebPDecoderConfig config;
  WebPInitDecoderConfig(&config);
  config.options.use_scaling = 1;
  config.options.scaled_height = size.height;
  config.options.scaled_width = size.width;
  config.output.colorspace = MODE_RGB;
  config.output.is_external_memory = 1;
  config.output.u.RGBA = {pixels.data, static_cast<int>(pixels.stride),
                          static_cast<size_t>(size.pixels() * kChannels)};
  errno = 0;
  const VP8StatusCode status =
      WebPDecode(reinterpret_cast<const uint8_t*>(webp.data()), webp.size(), &config);
  // The library also reports some damage to alpha as a lack of memory.
  if (status == VP8_STATUS_OUT_OF_MEMORY && errno == ENOMEM) throw std::bad_alloc();
  if (status != VP8_STATUS_OK) return std::nullopt;
  return pixels;
}

}  // namespace ladle
