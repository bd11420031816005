#include "core/formats/coco/json_lists.h"

#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "core/base/status.h"

namespace ladle {
namespace {

constexpr size_t kMaxItemBytes = 64 << 20;
// Longer keys are cut to this, and are none that anybody asks for.
constexpr size_t kMaxKeyBytes = 64;
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

// The characters that matter inside an item's own brackets, where nearly all of the text lies.
constexpr std::array<bool, 256> kIsMark = [] {
  std::array<bool, 256> is_mark = {};
  for (const uint8_t letter : std::string_view("\"\\[]{}")) is_mark[letter] = true;
  return is_mark;
}();

}  // namespace

size_t JsonLists::ScanItem(std::string_view text) {
  size_t i = 0;
  for (; i < text.size(); ++i) {
    if (std::exchange(is_escaped_, false)) continue;
    if (depth_ > 0 || in_string_) {
      while (i + 1 < text.size() && !kIsMark[static_cast<uint8_t>(text[i])]) ++i;
    }
    const char letter = text[i];
    if (letter == '"') {
      in_string_ = !in_string_;
    } else if (in_string_) {
      is_escaped_ = letter == '\\';
    } else if (letter == '[' || letter == '{') {
      ++depth_;
    } else if (letter == ']' || letter == '}' || letter == ',') {
      if (depth_ == 0) break;
      if (letter != ',') --depth_;
    }
  }
  return i;
}

absl::Status JsonLists::EndItem(std::string_view rest, char letter) {
  if (letter == '}') return Invalid("byte ", offset_, ": a list ends with '}'");
  if (letter == ']') place_ = Place::kInObject;
  const std::string_view whole = pending_.empty() ? rest : pending_.append(rest);
  const std::string_view item = absl::StripLeadingAsciiWhitespace(whole);
  if (!item.empty()) LADLE_RETURN_IF_ERROR(visit_(key_, item, offset_ - item.size()));
  pending_.clear();
  return absl::OkStatus();
}

absl::Status JsonLists::TakeOutsideItems(char letter) {
  if (place_ != Place::kInObject) {
    const bool is_first = place_ == Place::kBeforeObject;
    if (is_first && letter == '{') {
      place_ = Place::kInObject;
    } else if (!absl::ascii_isspace(letter) &&
               !(is_first && absl::StrContains(kByteOrderMark, letter))) {
      return Invalid("byte ", offset_,
                     is_first ? ": this is no JSON object in UTF-8" : ": text follows the JSON");
    }
  } else if (in_string_) {
    in_string_ = is_escaped_ || letter != '"';
    is_escaped_ = !is_escaped_ && letter == '\\';
    if (in_string_ && key_.size() < kMaxKeyBytes) key_ += letter;
  } else if (letter == '"') {
    in_string_ = true;
    key_.clear();
  } else if (letter == '[' && depth_ == 0) {
    place_ = Place::kInList;
    return visit_(key_, "", offset_);
  } else if (letter == '[' || letter == '{') {
    ++depth_;
  } else if (letter == ']' || letter == '}') {
    if (depth_ == 0 && letter == ']') return Invalid("byte ", offset_, ": ']' ends no list");
    if (depth_-- == 0) place_ = Place::kAfterObject;
  }
  return absl::OkStatus();
}

absl::Status JsonLists::Add(std::string_view text) {
  for (; !text.empty(); text.remove_prefix(1), ++offset_) {
    if (place_ != Place::kInList) {
      LADLE_RETURN_IF_ERROR(TakeOutsideItems(text[0]));
      continue;
    }
    const std::string_view part = text.substr(0, ScanItem(text));
    if (pending_.size() + part.size() > kMaxItemBytes) {
      return Invalid("byte ", offset_ - pending_.size(), ": an item of ", Quoted(key_),
                     " takes over ", kMaxItemBytes >> 20, " MiB, or lacks a bracket or a quote");
    }
    offset_ += part.size();
    text.remove_prefix(part.size());
    if (text.empty()) {
      pending_ += part;
      break;
    }
    LADLE_RETURN_IF_ERROR(EndItem(part, text[0]));
  }
  return absl::OkStatus();
}

absl::Status JsonLists::Finish() const {
  if (place_ == Place::kAfterObject) return absl::OkStatus();
  return Invalid("byte ", offset_, ": the JSON is cut off, or lacks a bracket or a quote");
}

}  // namespace ladle
