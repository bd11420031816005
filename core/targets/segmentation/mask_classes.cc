#include "core/targets/segmentation/mask_classes.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/base/choices.h"
#include "core/base/status.h"

namespace ladle {
namespace {

int KeyOf(Rgb colour) { return colour[0] << 16 | colour[1] << 8 | colour[2]; }

std::optional<int> ParseColour(std::string_view text) {
  if (text.starts_with('#')) {
    int key = 0;
    const bool is_hex =
        text.size() == 7 && std::ranges::all_of(text.substr(1), absl::ascii_isxdigit);
    return is_hex && absl::SimpleHexAtoi(text.substr(1), &key) ? std::optional(key) : std::nullopt;
  }
  const std::vector<std::string_view> parts =
      absl::StrSplit(text, absl::ByAnyChar(", "), absl::SkipEmpty());
  if (parts.size() != kChannels) return std::nullopt;
  Rgb colour;
  for (int c = 0; c < kChannels; ++c) {
    uint32_t level = 0;
    if (!absl::SimpleAtoi(parts[c], &level) || level > UINT8_MAX) return std::nullopt;
    colour[c] = level;
  }
  return KeyOf(colour);
}

std::string Describe(const StoredPixel& pixel, bool as_colour) {
  if (!pixel.colour || (pixel.number && !as_colour))
    return absl::StrCat("the value ", pixel.number.value_or(0));
  return absl::StrCat("the colour \"", absl::StrJoin(*pixel.colour, ","), "\"");
}

}  // namespace

bool HasByteMasks(const v1::Pipeline& pipeline) {
  const int ignore_label = pipeline.segmentation().ignore_label();
  return ignore_label >= 0 && ignore_label <= UINT8_MAX && pipeline.num_classes() <= UINT8_MAX + 1;
}

absl::Status CheckExpectsClasses(const v1::Pipeline& pipeline, int num_classes) {
  if (pipeline.num_classes() > 0 || !HasByteMasks(pipeline) || num_classes <= UINT8_MAX) {
    return absl::OkStatus();
  }
  return Invalid("the version has ", num_classes, " classes, so ignore_label ",
                 pipeline.segmentation().ignore_label(), " is one of them; give the pipeline that ",
                 "num_classes, and an ignore_label such as 65535");
}

absl::StatusOr<MaskClasses> MaskClasses::Create(const v1::Dataset& dataset,
                                                const v1::Pipeline& pipeline) {
  MaskClasses classes;
  classes.ignore_label_ = pipeline.segmentation().ignore_label();
  classes.num_classes_ = pipeline.num_classes();
  classes.limit_ = HasByteMasks(pipeline) ? UINT8_MAX + 1 : INT32_MAX;
  if (pipeline.num_classes() > 0) classes.limit_ = pipeline.num_classes();
  classes.offset_ = dataset.label_offset();
  classes.has_table_ = !dataset.mask_classes().empty();
  classes.keeps_others_ = !classes.has_table_;
  for (const std::string& key : KeysOf(dataset.mask_classes())) {
    LADLE_RETURN_IF_ERROR(
        At("mask_classes: " + Quoted(key), classes.Add(key, dataset.mask_classes().at(key))));
  }
  if (classes.lists_colours_ && classes.keeps_others_) {
    return Invalid("mask_classes: a colour is no class, so `other` cannot be `same`");
  }
  return classes;
}

absl::Status MaskClasses::Add(const std::string& key, const std::string& text) {
  const bool is_other = SameName(key, "other");
  if (is_other && SameName(text, "same")) {
    keeps_others_ = true;
    return absl::OkStatus();
  }
  int32_t number = ignore_label_;
  if (!SameName(text, "ignore") && !absl::SimpleAtoi(text, &number)) {
    return Invalid("expected a class number or `ignore`, found ", Quoted(text));
  }
  if (number != ignore_label_ && (number < 0 || number >= limit_)) {
    return Invalid("class ", number, " is outside 0 to ", limit_ - 1,
                   "; write `ignore` for no class, or raise num_classes");
  }
  if (is_other) {
    other_ = number;
    return absl::OkStatus();
  }
  const std::optional<int> colour = ParseColour(key);
  int value = colour.value_or(0);
  if (!colour && (!absl::SimpleAtoi(key, &value) || value < 0 || value > UINT16_MAX)) {
    return Invalid("expected a number from 0 to 65535, a colour such as \"128,0,0\" or ",
                   "\"#800000\", or `other`");
  }
  if (!listed_.empty() && lists_colours_ != colour.has_value()) {
    return Invalid("list either numbers or colours, not both");
  }
  lists_colours_ = colour.has_value();
  return listed_.emplace(value, number).second ? absl::OkStatus() : Invalid("it is listed twice");
}

absl::StatusOr<int32_t> MaskClasses::Of(const StoredPixel& pixel) const {
  std::optional<int> key = pixel.number;
  if (lists_colours_) {
    key = pixel.colour ? std::optional(KeyOf(*pixel.colour)) : std::nullopt;
  } else if (!key && has_table_ && pixel.colour) {
    // Some tools save gray levels as three equal channels.
    const auto [red, green, blue] = *pixel.colour;
    if (red == green && green == blue) key = red;
  }
  if (!key && lists_colours_) {
    return absl::DataLossError(
        absl::StrCat(Describe(pixel, false), " has no colour, but mask_classes lists colours"));
  }
  if (!key) {
    return absl::DataLossError(absl::StrCat(
        "it holds ", Describe(pixel, true), ", not a class number; give the dataset a table such ",
        "as `mask_classes: {\"0,0,0\": 0, \"128,0,0\": 1}`, or if all its colours are grays that ",
        "number the classes, `mask_classes: {other: same}`"));
  }
  if (const auto found = listed_.find(*key); found != listed_.end()) return found->second;
  if (other_) return *other_;
  if (keeps_others_) return Same(*key);
  return absl::DataLossError(absl::StrCat("mask_classes does not list ",
                                          Describe(pixel, lists_colours_),
                                          "; add it, or add `other: ignore`"));
}

absl::StatusOr<int32_t> MaskClasses::Same(int stored) const {
  if (stored == ignore_label_) return stored;
  const int64_t number = int64_t{stored} + offset_;
  if (number >= 0 && number < limit_) return static_cast<int32_t>(number);
  return absl::DataLossError(absl::StrCat(
      "class ", number, offset_ == 0 ? "" : absl::StrCat(" (stored as ", stored, ")"),
      " is outside 0 to ", limit_ - 1, " and is not ignore_label ", ignore_label_, "; ",
      number < 0 ? "mend label_offset"
                 : (num_classes_ > 0 ? "raise num_classes" : "set num_classes"),
      ", or give the dataset `mask_classes: {", stored, ": ignore, other: same}`"));
}

}  // namespace ladle
