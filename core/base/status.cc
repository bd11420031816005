#include "core/base/status.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/cord.h"
#include "absl/strings/escaping.h"
#include "utf8_validity.h"

namespace ladle {
namespace {

constexpr std::string_view kBadRecordMark = "ladle/bad_record";
constexpr size_t kMaxQuotedBytes = 80;

// Whether valid UTF-8 has a control from U+0080 to U+009F, which a terminal may obey as it does an
// escape sequence.
bool HasWideControl(std::string_view text) {
  const auto is_control = [](uint8_t first, uint8_t next) { return first == 0xC2 && next < 0xA0; };
  return std::ranges::adjacent_find(text, is_control) != text.end();
}

}  // namespace

absl::Status BadRecord(std::string_view message) {
  absl::Status status = absl::DataLossError(message);
  status.SetPayload(kBadRecordMark, absl::Cord());
  return status;
}

bool IsBadRecord(const absl::Status& status) {
  return status.GetPayload(kBadRecordMark).has_value();
}

absl::Status WithMessage(const absl::Status& status, std::string_view message) {
  absl::Status changed(status.code(), message);
  status.ForEachPayload(
      [&](std::string_view mark, const absl::Cord& value) { changed.SetPayload(mark, value); });
  return changed;
}

absl::Status At(std::string_view place, const absl::Status& status) {
  if (status.ok()) return status;
  return WithMessage(status, absl::StrCat(place, ": ", status.message()));
}

absl::Status OutOfMemory() { return absl::ResourceExhaustedError("the server is out of memory"); }

absl::Status Guarded(absl::FunctionRef<absl::Status()> work) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    return OutOfMemory();
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }
}

std::string AsUtf8(std::string_view text) {
  return utf8_range::IsStructurallyValid(text) ? std::string(text) : absl::CHexEscape(text);
}

std::string Quoted(std::string_view text) {
  const std::string_view shown = text.substr(0, kMaxQuotedBytes);
  const bool is_plain = utf8_range::IsStructurallyValid(shown) && !HasWideControl(shown);
  return absl::StrCat("'", is_plain ? absl::Utf8SafeCHexEscape(shown) : absl::CHexEscape(shown),
                      shown.size() < text.size() ? "...'" : "'");
}

}  // namespace ladle
