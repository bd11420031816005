#include "core/codec/jpeg/jpeg.h"

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <vector>

// clang-format off: these need <cstdio>, and this order.
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "absl/cleanup/cleanup.h"
#include "core/base/status.h"
#include "core/codec/limits.h"

namespace ladle {
namespace {

// The one precision besides 8 that a lossy JPEG can have.
constexpr int kDeepBits = 12;

// These warnings are about oddities that leave the pixels intact. All others mean lost data.
bool IsHarmless(int warning) {
  return warning == JWRN_EXTRANEOUS_DATA || warning == JWRN_JFIF_MAJOR ||
         warning == JWRN_ADOBE_XFORM || warning == JWRN_NOT_SEQUENTIAL;
}

void CmykToRgb(const uint8_t* cmyk, bool inverted, int pixels, uint8_t* rgb) {
  const int to_light = inverted ? 0 : 255;
  for (int x = 0; x < pixels; ++x, cmyk += 4) {
    for (int c = 0; c < kChannels; ++c) {
      *rgb++ = ((cmyk[c] ^ to_light) * (cmyk[3] ^ to_light) + 127) / 255;
    }
  }
}

baseline::HuffmanSpec SpecOf(const JHUFF_TBL& table) {
  return {.counts = std::span(table.bits).subspan(1), .meanings = table.huffval};
}

// The library checks table numbers, and that the tables exist, only when it starts to decode.
std::optional<baseline::Component> ComponentOf(const jpeg_decompress_struct& info, int index) {
  const jpeg_component_info& component = info.comp_info[index];
  const auto find = [](const auto& tables, size_t number) {
    return number < std::size(tables) ? tables[number] : nullptr;
  };
  const JHUFF_TBL* dc = find(info.dc_huff_tbl_ptrs, component.dc_tbl_no);
  const JHUFF_TBL* ac = find(info.ac_huff_tbl_ptrs, component.ac_tbl_no);
  const JQUANT_TBL* steps = find(info.quant_tbl_ptrs, component.quant_tbl_no);
  if (dc == nullptr || ac == nullptr || steps == nullptr) return std::nullopt;
  return baseline::Component{SpecOf(*dc), SpecOf(*ac), steps->quantval};
}

bool IsOneSequentialScan(const jpeg_decompress_struct& info) {
  // A lossless file shows itself only by having a "block" for each sample.
  return info.data_precision == 8 && !info.progressive_mode && !info.arith_code &&
         info.comp_info[0].width_in_blocks < info.image_width && info.Ss == 0 &&
         info.Se == DCTSIZE2 - 1 && info.Ah == 0 && info.Al == 0 &&
         info.comps_in_scan == info.num_components;
}

// While a progressive image lacks some bits of its lowest frequencies, the library estimates them
// from the neighbouring blocks.
bool MaySmoothBlocks(const jpeg_decompress_struct& info) {
  constexpr int kEstimated = 10;
  if (!info.progressive_mode) return false;
  return std::ranges::any_of(std::span(info.coef_bits, info.num_components), [](const auto& bits) {
    return std::any_of(bits, bits + kEstimated, [](int missing) { return missing != 0; });
  });
}

}  // namespace

// Owns libjpeg's state and turns its failures into statuses.
class JpegDecoder::Library {
 public:
  Library() {
    info.err = jpeg_std_error(&errors_);
    info.client_data = this;
    errors_.error_exit = Fail;
    errors_.emit_message = [](j_common_ptr common, int level) {
      if (level >= 0) return;
      auto& self = *static_cast<Library*>(common->client_data);
      const int warning = common->err->msg_code;
      if (warning == JWRN_EXTRANEOUS_DATA) self.met_stray_bytes = true;
      if (warning == JWRN_JPEG_EOF && self.accept_cut_off) self.is_past_the_cut = true;
      if (!IsHarmless(warning) && !self.is_past_the_cut) Fail(common);
    };
    progress.progress_monitor = [](j_common_ptr common) {
      auto& self = *static_cast<Library*>(common->client_data);
      if (self.info.input_scan_number <= kMaxScans) return;
      std::snprintf(self.message_.data(), self.message_.size(), "more than %d scans", kMaxScans);
      std::longjmp(self.escape_, 1);
    };
  }
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library() { jpeg_destroy_decompress(&info); }

  // A failure jumps out of `calls`, so they must hold nothing that has a destructor.
  template <typename Calls>
  absl::Status Run(Calls calls) {
    if (setjmp(escape_) != 0) {
      if (errors_.msg_code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
      return BadRecord(absl::StrCat("cannot decode the JPEG image: ", message_.data()));
    }
    calls();
    return absl::OkStatus();
  }

  void ReadRows(MutableImageView rows) {
    const bool is_cmyk = info.out_color_space == JCS_CMYK;
    if (is_cmyk) cmyk_row_.resize(4 * rows.size.width);
    for (int y = 0; y < rows.size.height; ++y) {
      JSAMPROW row = is_cmyk ? cmyk_row_.data() : rows.Row(y);
      ReadRow(row);
      if (is_cmyk) CmykToRgb(row, info.saw_Adobe_marker, rows.size.width, rows.Row(y));
    }
  }

  jpeg_decompress_struct info = {};
  jpeg_progress_mgr progress = {};
  bool accept_cut_off = false;
  bool is_past_the_cut = false;
  bool met_stray_bytes = false;
  bool has_several_scans = false;
  LevelMap deep_levels = LevelMap::TopByte(kDeepBits);

 private:
  void ReadRow(JSAMPROW row) {
    if (info.data_precision != kDeepBits) {
      jpeg_read_scanlines(&info, &row, 1);
      return;
    }
    deep_row_.resize(info.output_width * info.output_components);
    J12SAMPROW deep = deep_row_.data();
    jpeg12_read_scanlines(&info, &deep, 1);
    for (const J12SAMPLE sample : deep_row_) *row++ = deep_levels(sample);
  }

  [[noreturn]] static void Fail(j_common_ptr common) {
    auto& self = *static_cast<Library*>(common->client_data);
    common->err->format_message(common, self.message_.data());
    std::longjmp(self.escape_, 1);
  }

  jpeg_error_mgr errors_ = {};
  std::jmp_buf escape_ = {};
  std::array<char, JMSG_LENGTH_MAX> message_ = {};
  std::vector<uint8_t> cmyk_row_;
  std::vector<J12SAMPLE> deep_row_;
};

JpegDecoder::JpegDecoder() : library_(std::make_unique<Library>()) {}
JpegDecoder::~JpegDecoder() = default;

absl::StatusOr<Size> JpegDecoder::Open(std::string_view encoded, bool accept_cut_off) {
  library_->accept_cut_off = accept_cut_off;
  library_->is_past_the_cut = library_->met_stray_bytes = false;
  jpeg_decompress_struct& info = library_->info;
  LADLE_RETURN_IF_ERROR(library_->Run([&] {
    // A reused decompressor would lend the last image's tables to one that lacks its own.
    jpeg_destroy_decompress(&info);
    jpeg_create_decompress(&info);
    jpeg_mem_src(&info, reinterpret_cast<const uint8_t*>(encoded.data()), encoded.size());
    jpeg_read_header(&info, TRUE);
    library_->has_several_scans = jpeg_has_multiple_scans(&info);
  }));
  const Size size = {static_cast<int>(info.image_height), static_cast<int>(info.image_width)};
  LADLE_RETURN_IF_ERROR(CheckDeclaredSize(size));
  return size;
}

SampleRange JpegDecoder::full_range() const {
  return library_->info.data_precision == kDeepBits ? SampleRange::OfUnsigned(kDeepBits)
                                                    : kByteRange;
}

DecodingMemory JpegDecoder::Memory(Rect region) const {
  // A crop is widened by its margins, and to whole blocks.
  constexpr int kMaxWidening = 64;
  const jpeg_decompress_struct& info = library_->info;
  const Size size = {static_cast<int>(info.image_height), static_cast<int>(info.image_width)};
  // The library holds its tables, and a few rows of blocks as coefficients and as samples.
  DecodingMemory memory = {size, (64 << 10) + size_t{128} * info.num_components * size.width};
  if (library_->has_several_scans) {
    // It also holds every coefficient, since each scan adds to all of them. A lossless file has a
    // "block" for each sample, so the count is taken from the size.
    for (const jpeg_component_info& component : std::span(info.comp_info, info.num_components)) {
      constexpr size_t kPadding = MAX_SAMP_FACTOR * DCTSIZE;
      memory.working_bytes += sizeof(JCOEF) * (component.downsampled_height + kPadding) *
                              (component.downsampled_width + kPadding);
    }
  } else if (info.data_precision != kDeepBits) {
    memory.buffer = {region.size.height + 1,
                     std::min(size.width, region.size.width + kMaxWidening)};
  }
  return memory;
}

bool JpegDecoder::met_stray_bytes() const { return library_->met_stray_bytes; }

std::optional<baseline::Frame> JpegDecoder::BaselineFrame() const {
  // The library does not smooth the chroma of narrower images.
  constexpr int kMinWidth = 5;
  const jpeg_decompress_struct& info = library_->info;
  const bool is_gray = info.jpeg_color_space == JCS_GRAYSCALE;
  if (!IsOneSequentialScan(info) || info.image_width < kMinWidth ||
      !(is_gray || info.jpeg_color_space == JCS_YCbCr)) {
    return std::nullopt;
  }
  baseline::Frame frame = {
      .size = {static_cast<int>(info.image_height), static_cast<int>(info.image_width)},
      // A lone component's sampling factors mean nothing.
      .sampling = is_gray ? Size{1, 1} : Size{info.max_v_samp_factor, info.max_h_samp_factor},
      .num_components = info.num_components,
      .restart_interval = static_cast<int>(info.restart_interval),
      .scan = {reinterpret_cast<const char*>(info.src->next_input_byte),
               info.src->bytes_in_buffer}};
  if (std::max(frame.sampling.height, frame.sampling.width) > 2) return std::nullopt;
  for (int c = 0; c < info.num_components; ++c) {
    const jpeg_component_info& stated = info.comp_info[c];
    const std::optional<baseline::Component> component = ComponentOf(info, c);
    if (!component || info.cur_comp_info[c] != &stated ||
        (c > 0 && stated.h_samp_factor * stated.v_samp_factor != 1)) {
      return std::nullopt;
    }
    frame.components[c] = *component;
  }
  return frame;
}

absl::StatusOr<ImageView> JpegDecoder::Decode(Rect region, bool known_sound, ImageBuffer& buffer,
                                              std::optional<SampleRange> range) {
  library_->deep_levels = range ? LevelMap(*range) : LevelMap::TopByte(kDeepBits);
  jpeg_decompress_struct& info = library_->info;
  const Size size = {static_cast<int>(info.image_height), static_cast<int>(info.image_width)};
  // After a failure or a crop, the library would keep its buffers until the next image.
  const absl::Cleanup free_buffers = [&] { jpeg_abort_decompress(&info); };
  ImageView result;
  LADLE_RETURN_IF_ERROR(library_->Run([&] {
    const bool in_one_scan = !library_->has_several_scans;
    if (!in_one_scan) info.progress = &library_->progress;
    if (info.out_color_space != JCS_CMYK) info.out_color_space = JCS_RGB;
    jpeg_start_decompress(&info);

    // With several scans, the whole file has been read and checked by now. Cropping would change
    // how the library smooths blocks, and the other kinds are too rare to be worth it.
    if (info.data_precision == kDeepBits || MaySmoothBlocks(info) ||
        !(in_one_scan || info.progressive_mode)) {
      const MutableImageView whole = buffer.Reset(size);
      library_->ReadRows(whole);
      jpeg_finish_decompress(&info);
      result = whole.Window(region);
      return;
    }

    // Upsampled chroma is wrong at the edges of a crop, so those must lie outside the region.
    const int margin = info.max_h_samp_factor == 1 ? 0 : 3 * info.max_h_samp_factor;
    JDIMENSION left = std::max(0, region.left - margin);
    JDIMENSION width = std::min(size.width, region.right() + margin) - left;
    jpeg_crop_scanline(&info, &left, &width);
    const MutableImageView rows =
        buffer.Reset({region.size.height + (in_one_scan ? 1 : 0), static_cast<int>(width)});
    jpeg_skip_scanlines(&info, region.top);
    library_->ReadRows(rows.Window({0, 0, {region.size.height, rows.size.width}}));
    result = rows.Window({0, region.left - static_cast<int>(left), region.size});
    if (known_sound || !in_one_scan) return;

    // Skipped rows are still Huffman-decoded, and so checked, unless the skip reaches the end.
    if (region.bottom() < size.height) {
      jpeg_skip_scanlines(&info, size.height - region.bottom() - 1);
      library_->ReadRows(rows.Window({region.size.height, 0, {1, rows.size.width}}));
    }
    jpeg_finish_decompress(&info);
  }));
  return result;
}

}  // namespace ladle
