#include "core/render/edits.h"

#include "absl/functional/overload.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace ladle {

std::string ToText(Size size) { return absl::StrCat(size.height, "x", size.width); }

std::string ToText(Rect rect) {
  return absl::StrCat(ToText(rect.size), " at top ", rect.top, ", left ", rect.left);
}

std::string ToText(const Edit& edit) {
  using absl::StrCat;
  using absl::StrFormat;
  static constexpr std::array kFilters = {"nearest", "linear", "cubic", "lanczos"};
  return std::visit(
      absl::Overload{
          [](const edit::Crop& e) { return StrCat("crop ", ToText(e.rect)); },
          [](const edit::PadAndCrop& e) { return StrCat("window ", ToText(e.rect)); },
          [](const edit::Resize& e) {
            return StrCat("resize to ", ToText(e.size), ", ", kFilters[static_cast<int>(e.filter)],
                          e.antialias ? ", antialiased" : "");
          },
          [](const edit::Mirror&) { return StrCat("mirror"); },
          [](const edit::UpsideDown&) { return StrCat("upside down"); },
          [](const edit::PillowWarp& e) { return StrCat(kFilters[static_cast<int>(e.filter)]); },
          [](const edit::Slide& e) { return StrCat("slide ", ToText(e.rect), " up by ", e.up); },
          [](const edit::Paint& e) { return StrCat("paint ", ToText(e.rect)); },
          [](const edit::Shift& e) { return StrCat("add ", absl::StrJoin(e.amounts, ", ")); },
          [](const edit::GainAndLift& e) {
            return StrFormat("gain %g, plus %g of the mean", e.gain, e.mean_share);
          },
          [](const edit::Hsv& e) {
            return StrFormat("hue %+g turns, saturation times %g", e.hue_turns,
                             e.saturation_factor);
          },
          [](const edit::GaussianBlur& e) { return StrCat(e.taps, " taps, sigma ", e.sigma); },
          [](const auto&) { return std::string(); }},
      edit);
}

}  // namespace ladle
