#include "core/labels/numbering_hash.h"

#include "absl/strings/str_cat.h"
#include "core/base/hash.h"
#include "core/base/random.h"

namespace ladle {

NumberedClasses NumberInOrder(const std::vector<std::string>& names, int64_t first) {
  NumberedClasses classes;
  classes.reserve(names.size());
  for (const std::string& name : names) classes.emplace_back(first++, name);
  return classes;
}

v1::ClassNumbering HashNumbering(std::span<const NumberedClasses::value_type> classes) {
  v1::ClassNumbering numbering;
  if (classes.empty()) return numbering;
  uint64_t hash = 0;
  for (const auto& [number, name] : classes) {
    hash = Scramble(hash + Hash(absl::StrCat(number, " ", name)));
  }
  numbering.set_num_classes(static_cast<int>(classes.size()));
  numbering.set_names_hash(HashAsText(hash));
  return numbering;
}

bool KeepNumbers(const NumberedClasses& classes, const v1::ClassNumbering& before) {
  const size_t count = before.num_classes();
  return count <= classes.size() &&
         HashNumbering(std::span(classes).first(count)).names_hash() == before.names_hash();
}

}  // namespace ladle
