#include "core/config/setting.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "core/base/status.h"
#include "utf8_validity.h"

namespace ladle {
namespace {

// Also takes 1e6 and 64.0, which people write for whole numbers.
template <typename Integer>
bool ParseInteger(const std::string& text, Integer& value) {
  if (absl::SimpleAtoi(text, &value)) return true;
  double real = 0;
  if (!absl::SimpleAtod(text, &real) || real != std::floor(real) || std::abs(real) > 0x1p53 ||
      real < static_cast<double>(std::numeric_limits<Integer>::min()) ||
      real > static_cast<double>(std::numeric_limits<Integer>::max())) {
    return false;
  }
  value = static_cast<Integer>(real);
  return true;
}

absl::Status ErrorAt(const Setting& setting, const std::string& path, std::string_view cause) {
  return Invalid(setting.origin, ":", setting.line, ": ", AsUtf8(path), path.empty() ? "" : ": ",
                 cause);
}

}  // namespace

std::unique_ptr<Setting> Setting::Root(std::string_view origin) {
  auto root = std::make_unique<Setting>();
  root->origin = origin;
  return root;
}

Setting& Setting::Add(std::string child_name, int child_line) {
  Setting& child = *children.emplace_back(Root(origin));
  child.name = std::move(child_name);
  child.line = child_line;
  child.parent = this;
  return child;
}

std::vector<const Setting*> Setting::Items() const {
  if (kind != Kind::kList) return {this};
  std::vector<const Setting*> items;
  items.reserve(children.size());
  for (const auto& child : children) items.push_back(child.get());
  return items;
}

template <typename T>
absl::StatusOr<T> Setting::As() const {
  if (kind != Kind::kText) return Expected("one value");
  T value = {};
  if constexpr (std::is_same_v<T, std::string>) {
    if (!utf8_range::IsStructurallyValid(text)) return Expected("UTF-8 text");
    value = text;
  } else if constexpr (std::is_same_v<T, bool>) {
    value = absl::EqualsIgnoreCase(text, "on");
    if (!value && !absl::EqualsIgnoreCase(text, "off") && !absl::SimpleAtob(text, &value)) {
      return Expected("true or false");
    }
  } else if constexpr (std::is_same_v<T, double>) {
    if (!absl::SimpleAtod(text, &value)) return Expected("a number such as 0.5");
  } else if (!ParseInteger(text, value)) {
    return Expected(absl::StrCat("a whole number from ", std::numeric_limits<T>::min(), " to ",
                                 std::numeric_limits<T>::max()));
  }
  return value;
}

template absl::StatusOr<int32_t> Setting::As() const;
template absl::StatusOr<int64_t> Setting::As() const;
template absl::StatusOr<uint64_t> Setting::As() const;
template absl::StatusOr<double> Setting::As() const;
template absl::StatusOr<bool> Setting::As() const;
template absl::StatusOr<std::string> Setting::As() const;

std::string Setting::Path() const {
  if (parent == nullptr) return "";
  const std::string outer = parent->Path();
  if (parent->kind != Kind::kList) return absl::StrCat(outer, outer.empty() ? "" : ".", name);
  const auto self = std::ranges::find(parent->children, this, &std::unique_ptr<Setting>::get);
  return absl::StrCat(outer, "[", self - parent->children.begin(), "]");
}

absl::Status Setting::Error(std::string_view cause) const { return ErrorAt(*this, Path(), cause); }

absl::Status Setting::NameError(std::string_view cause) const {
  return ErrorAt(*this, parent == nullptr ? "" : parent->Path(), cause);
}

absl::Status Setting::Expected(std::string_view what) const {
  const std::string found = kind == Kind::kText      ? Quoted(text)
                            : kind == Kind::kNothing ? "nothing"
                            : kind == Kind::kList    ? "a list"
                                                     : "a map";
  return Error(absl::StrCat("expected ", what, ", found ", found));
}

}  // namespace ladle
