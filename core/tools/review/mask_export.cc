#include "core/tools/review/mask_export.h"

#include <libdeflate.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <opencv2/imgcodecs.hpp>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/json_string.h"
#include "core/base/parallel.h"
#include "core/base/status.h"
#include "core/formats/table/mask_files.h"
#include "core/storage/file_system.h"
#include "core/storage/listing.h"

namespace ladle {
namespace {

// In one byte a pixel if the classes allow, and otherwise in two.
cv::Mat PixelsOf(const WholeMask& mask, int ignore_label) {
  cv::Mat pixels(mask.size.height, mask.size.width, ignore_label == UINT8_MAX ? CV_8U : CV_16U);
  // Either cast makes the ignore label of -1.
  if (ignore_label == UINT8_MAX) {
    std::ranges::copy(mask.classes, pixels.ptr<uint8_t>());
  } else {
    std::ranges::copy(mask.classes, pixels.ptr<uint16_t>());
  }
  return pixels;
}

// A name comes from the data, so it must not lead anywhere else.
bool StaysInside(std::string_view path) {
  constexpr size_t kMaxNameBytes = 255;
  if (std::ranges::any_of(path, absl::ascii_iscntrl)) return false;
  const std::vector<std::string_view> parts = absl::StrSplit(path, '/');
  return std::ranges::none_of(parts, [](std::string_view part) {
    return part.empty() || part == ".." || part == "~" || part.size() > kMaxNameBytes;
  });
}

bool AreFileNames(const std::vector<std::string>& names) {
  // Some disks do not tell capitals from small letters.
  absl::flat_hash_set<std::string> taken;
  return std::ranges::all_of(names, [&](const std::string& name) {
    return StaysInside(name) && taken.insert(absl::AsciiStrToLower(name)).second;
  });
}

struct Naming {
  std::string pattern;
  // By record.
  std::vector<std::string> names;
};

absl::StatusOr<Naming> NameFiles(const Dataset& dataset, int threads) {
  for (const char* const pattern :
       {"{stem}.png", "{folder}/{stem}.png", "{folder}/{name}.png", "{__key__}.png"}) {
    absl::StatusOr<std::vector<std::string>> names =
        FillMaskPath(pattern, *dataset.reader, threads);
    if (absl::IsUnavailable(names.status())) return names.status();
    if (names.ok() && AreFileNames(*names)) return Naming{pattern, *std::move(names)};
  }
  Naming naming = {"{index}.png", {}};
  for (int64_t record = 0; record < dataset.num_records(); ++record) {
    naming.names.push_back(absl::StrCat(record, ".png"));
  }
  return naming;
}

// The masks lie on the images as they are served, which the size of a mirrored one does not show.
std::string SettingsFor(const Dataset& dataset, const std::string& mask_path) {
  const bool is_upright = dataset.schema.image_settings.apply_exif_orientation;
  const std::string_view value = is_upright ? "true" : "false";
  std::string settings;
  if (!dataset.spec.has_apply_exif_orientation()) {
    absl::StrAppend(&settings, "apply_exif_orientation: ", value, "\n");
  }
  if (const v1::ObjectDecoder& decoder = dataset.spec.decoder();
      decoder.has_drawn_upright() && decoder.drawn_upright() != is_upright) {
    absl::StrAppend(&settings, "decoder: {drawn_upright: ", value, "}\n");
  }
  return absl::StrCat(settings, "mask_path: ", JsonString(mask_path), "\n");
}

absl::Status CheckFolder(const MaskExport& options) {
  const FileSystem& files = FileSystem::Of(options.folder);
  if (!files.IsFolder(options.folder)) {
    return files.Exists(options.folder) ? Invalid(options.folder, " is no folder")
                                        : absl::OkStatus();
  }
  LADLE_ASSIGN_OR_RETURN(const auto entries,
                         files.List(options.folder, [](std::string_view) { return true; }));
  if (options.overwrite || entries.empty()) return absl::OkStatus();
  return absl::AlreadyExistsError(options.folder + " is not empty; give another, or --overwrite");
}

absl::StatusOr<std::string> Deflated(const void* bytes, size_t size) {
  const std::unique_ptr<libdeflate_compressor, void (*)(libdeflate_compressor*)> library(
      libdeflate_alloc_compressor(1), libdeflate_free_compressor);
  if (library == nullptr) return absl::ResourceExhaustedError("out of memory");
  std::string packed(libdeflate_zlib_compress_bound(library.get(), size), '\0');
  packed.resize(libdeflate_zlib_compress(library.get(), bytes, size, packed.data(), packed.size()));
  packed.shrink_to_fit();
  return packed;
}

}  // namespace

int ExportedIgnoreLabel(const LabelVersion& version) {
  return version.num_classes() <= UINT8_MAX ? UINT8_MAX : UINT16_MAX;
}

absl::StatusOr<ExportedMasks> ExportMasks(const LabelVersion& version, const Dataset& dataset,
                                          const MaskExport& options,
                                          absl::FunctionRef<bool(int64_t record)> wants) {
  LADLE_RETURN_IF_ERROR(At("--min-confidence", CheckPixelThreshold(options.min_confidence)));
  LADLE_RETURN_IF_ERROR(CheckFolder(options));
  LADLE_ASSIGN_OR_RETURN(const Naming naming, NameFiles(dataset, options.threads));
  const auto is_exported = [&](int64_t record) {
    return version.top_labels()[record].label >= 0 && wants(record);
  };
  const auto path_of = [&](int64_t record) {
    return JoinPath(options.folder, absl::StripPrefix(naming.names[record], "./"));
  };
  // Such a file may be somebody's own work, so it is not removed.
  const auto check_not_left_over = [&](int64_t record) -> absl::Status {
    const std::string path = path_of(record);
    if (is_exported(record) || !FileSystem::Of(path).Exists(path)) return absl::OkStatus();
    return absl::AlreadyExistsError(
        path +
        " would pass for a part of this export, which has no mask for that image; "
        "empty the folder, or give another");
  };
  if (options.overwrite) {
    LADLE_RETURN_IF_ERROR(InParallel(dataset.num_records(), options.threads, check_not_left_over));
  }
  std::atomic<int64_t> count = 0;
  const auto write = [&](int64_t record) -> absl::Status {
    if (!is_exported(record)) return absl::OkStatus();
    LADLE_ASSIGN_OR_RETURN(WholeMask mask, At(absl::StrCat("index ", record),
                                              ReadWholeMask(version, dataset, record)));
    mask.IgnoreBelow(options.min_confidence);
    std::vector<uint8_t> png;
    cv::imencode(".png", PixelsOf(mask, ExportedIgnoreLabel(version)), png,
                 {cv::IMWRITE_PNG_COMPRESSION, 6});
    const std::string path = path_of(record);
    const std::string_view bytes(reinterpret_cast<const char*>(png.data()), png.size());
    ++count;
    return At(path, FileSystem::Of(path).Replace(path, {bytes}));
  };
  LADLE_RETURN_IF_ERROR(InParallel(dataset.num_records(), options.threads, write));
  return ExportedMasks{count, SettingsFor(dataset, JoinPath(options.folder, naming.pattern))};
}

absl::Status DeflateMask(const LabelVersion& version, const Dataset& dataset, int64_t record,
                         bool with_confidences, const ReserveBytes& reserve,
                         v1::ReadLabelsResponse::Mask& mask) {
  if (version.top_labels()[record].label < 0) return absl::OkStatus();
  LADLE_ASSIGN_OR_RETURN(
      const WholeMask whole,
      At(absl::StrCat("index ", record), ReadWholeMask(version, dataset, record, reserve)));
  mask.set_height(whole.size.height);
  mask.set_width(whole.size.width);
  const cv::Mat pixels = PixelsOf(whole, ExportedIgnoreLabel(version));
  LADLE_ASSIGN_OR_RETURN(*mask.mutable_classes(),
                         Deflated(pixels.data, pixels.total() * pixels.elemSize()));
  if (!with_confidences) return absl::OkStatus();
  LADLE_ASSIGN_OR_RETURN(*mask.mutable_confidences(),
                         Deflated(whole.levels.data(), whole.levels.size()));
  return absl::OkStatus();
}

}  // namespace ladle
