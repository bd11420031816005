#include "core/tools/check/mask_census.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "core/base/status.h"
#include "core/tools/check/census_report.h"

namespace ladle {
namespace {

// Takes any class, since it is the pipelines' trials that find those out of range.
absl::StatusOr<StoredMasks> AnyClasses(const Dataset& dataset, int ignore_label) {
  v1::Pipeline pipeline;
  pipeline.set_num_classes(INT32_MAX);
  pipeline.mutable_segmentation()->set_ignore_label(ignore_label);
  return StoredMasks::Create({std::shared_ptr<const Dataset>(), &dataset}, pipeline);
}

}  // namespace

MaskCensus::MaskCensus(const Dataset& dataset, int ignore_label)
    : ignore_label_(ignore_label), masks_(AnyClasses(dataset, ignore_label)) {}

absl::Status MaskCensus::Count(const Finding& finding) {
  if (!masks_.ok()) return absl::OkStatus();
  thread_local StoredMasks::Workspace workspace;
  const Sample sample = {
      .index = finding.index, .record = finding.record, .image_size = finding.size};
  LADLE_ASSIGN_OR_RETURN(const Plane<const int32_t> mask, masks_->Read<int32_t>(sample, workspace));
  std::map<int, int64_t> pixels;
  for (int y = 0; y < mask.size.height; ++y) {
    const int32_t* end = mask.Row(y) + mask.size.width;
    for (const int32_t* run = mask.Row(y); run != end;) {
      const int32_t* next = std::find_if(run, end, [run](int32_t each) { return each != *run; });
      pixels[*run] += next - run;
      run = next;
    }
  }
  const absl::MutexLock lock(mu_);
  pixels_ += mask.size.pixels();
  ignored_ += pixels[ignore_label_];
  pixels.erase(ignore_label_);
  for (const auto& [number, count] : pixels) {
    classes_[number].pixels += count;
    ++classes_[number].masks;
  }
  return absl::OkStatus();
}

int MaskCensus::num_classes() const {
  // Masks of 16 bits mark what has no class with their own greatest value.
  const auto end = classes_.lower_bound(UINT16_MAX);
  return end == classes_.begin() ? 0 : std::prev(end)->first + 1;
}

std::string MaskCensus::Describe(bool all_classes) const {
  if (pixels_ == 0) return "";
  std::string text =
      absl::StrFormat("  pixels of masks: %d, in %d classes; ignored: %d (%.1f%%)\n", pixels_,
                      classes_.size(), ignored_, 100.0 * ignored_ / pixels_);
  if (classes_.empty()) return text;
  Census::Classes pixels;
  Census::Classes masks;
  for (const auto& [number, tally] : classes_) {
    pixels[number].count = tally.pixels;
    masks[number].count = tally.masks;
  }
  return absl::StrCat(text, ClassHistogram(pixels, all_classes), "  masks that have each class:\n",
                      ClassHistogram(masks, all_classes));
}

}  // namespace ladle
