#include "core/codec/png/png_file.h"

#include <png.h>

#include <bit>
#include <csetjmp>
#include <cstdlib>
#include <memory>
#include <new>

#include "core/base/status.h"
#include "core/codec/byte_order.h"
#include "core/codec/formats.h"
#include "core/codec/limits.h"

namespace ladle {
namespace {

// Owns libpng's state, and keeps it from printing.
class Library {
 public:
  explicit Library(std::string_view encoded) : unread_(encoded) {
    png = png_create_read_struct_2(
        PNG_LIBPNG_VER_STRING, nullptr,
        [](png_structp png, png_const_charp) { png_longjmp(png, 1); },
        [](png_structp, png_const_charp) {}, this, Allocate,
        [](png_structp, png_voidp memory) { std::free(memory); });
    info = png_create_info_struct(png);
    if (info == nullptr) {
      png_destroy_read_struct(&png, nullptr, nullptr);
      throw std::bad_alloc();
    }
    png_set_read_fn(png, this, Read);
  }
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library() { png_destroy_read_struct(&png, &info, nullptr); }

  // A failure jumps out of `calls`, so they must hold nothing that has a destructor.
  absl::Status Run(absl::FunctionRef<void()> calls) {
    if (setjmp(png_jmpbuf(png)) != 0) {
      if (is_out_of_memory_) throw std::bad_alloc();
      return DamagedImage("PNG");
    }
    calls();
    return absl::OkStatus();
  }

  png_structp png = nullptr;
  png_infop info = nullptr;

 private:
  // A lack of memory must not be taken for damage.
  static png_voidp Allocate(png_structp png, png_alloc_size_t size) {
    void* memory = std::malloc(size);
    if (memory == nullptr) static_cast<Library*>(png_get_mem_ptr(png))->is_out_of_memory_ = true;
    return memory;
  }

  static void Read(png_structp png, png_bytep to, size_t size) {
    std::string_view& unread = static_cast<Library*>(png_get_io_ptr(png))->unread_;
    if (size > unread.size()) png_error(png, "cut off");
    unread.remove_prefix(unread.copy(reinterpret_cast<char*>(to), size));
  }

  std::string_view unread_;
  bool is_out_of_memory_ = false;
};

void AskFor(PngFile::Pixel pixel, png_structp png) {
  if (pixel == PngFile::Pixel::kRgba || pixel == PngFile::Pixel::kStored) return;
  if (pixel == PngFile::Pixel::kIndex) {
    png_set_packing(png);
    return;
  }
  png_set_expand(png);
  png_set_gray_to_rgb(png);
  png_set_strip_alpha(png);
  if (pixel == PngFile::Pixel::kRgb) png_set_strip_16(png);
}

// 0 if the two do not go together.
int PixelBits(uint64_t colour_type, int bits) {
  if (colour_type == PNG_COLOR_TYPE_GRAY) return bits;
  if (colour_type == PNG_COLOR_TYPE_PALETTE) return bits <= 8 ? bits : 0;
  if (bits < 8) return 0;
  if (colour_type == PNG_COLOR_TYPE_GRAY_ALPHA) return 2 * bits;
  if (colour_type == PNG_COLOR_TYPE_RGB) return 3 * bits;
  return colour_type == PNG_COLOR_TYPE_RGBA ? 4 * bits : 0;
}

}  // namespace

absl::StatusOr<PngFile> PngFile::Open(std::string_view encoded) {
  // The header chunk always comes first, and ReadRows() has libpng check it.
  PngFile file;
  file.encoded_ = encoded;
  LADLE_ASSIGN_OR_RETURN(file.size_, CheckedSize(encoded));
  file.bits_ = static_cast<int>(BigEndian(encoded, 24, 1));
  if (BytesAt(encoded, 12, 4) != "IHDR" || !std::has_single_bit<unsigned>(file.bits_) ||
      file.bits_ > 16) {
    return DamagedImage("PNG");
  }
  const uint64_t colour_type = BigEndian(encoded, 25, 1);
  file.pixel_bits_ = PixelBits(colour_type, file.bits_);
  file.has_palette_ = colour_type == PNG_COLOR_TYPE_PALETTE;
  file.is_gray_ = (colour_type & PNG_COLOR_MASK_COLOR) == 0;
  file.is_rgba_ = colour_type == PNG_COLOR_TYPE_RGBA;
  file.is_interlaced_ = BigEndian(encoded, 28, 1) != PNG_INTERLACE_NONE;
  return file;
}

size_t PngFile::WorkingBytes() const {
  // libpng holds zlib's window and a few rows of up to 8 bytes a pixel.
  const size_t library = (128 << 10) + size_t{32} * size_.width;
  return library + (is_interlaced_ ? size_.pixels() : size_.width) * (bits_ > 8 ? 6 : 4);
}

absl::Status PngFile::ReadRows(Pixel pixel,
                               absl::FunctionRef<void(int y, const uint8_t* row)> take) const {
  Library library(encoded_);
  int passes = 0;
  LADLE_RETURN_IF_ERROR(library.Run([&] {
    // Profiles, texts and the like change no pixel, so they are passed over and never inflated.
    png_set_keep_unknown_chunks(library.png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_read_info(library.png, library.info);
    AskFor(pixel, library.png);
    passes = png_set_interlace_handling(library.png);
    png_read_update_info(library.png, library.info);
  }));
  // An interlaced image has no complete row before its last pass, so all of it is held.
  const size_t row_bytes = png_get_rowbytes(library.png, library.info);
  const size_t stride = passes > 1 ? row_bytes : 0;
  const auto rows =
      std::make_unique_for_overwrite<uint8_t[]>(row_bytes + stride * (size_.height - 1));
  return library.Run([&] {
    for (int pass = 1; pass <= passes; ++pass) {
      for (int y = 0; y < size_.height; ++y) {
        png_read_row(library.png, &rows[y * stride], nullptr);
        if (pass == passes) take(y, &rows[y * stride]);
      }
    }
    png_read_end(library.png, library.info);
  });
}

}  // namespace ladle
