#include "core/ops/context.h"

#include "core/base/choices.h"
#include "core/base/status.h"

namespace ladle {
namespace {

template <typename T>
absl::StatusOr<const T*> Find(std::string_view kind, const std::map<std::string, T>& all,
                              const std::string& name) {
  const auto found = all.find(name);
  if (found == all.end()) return Invalid(UnknownName(kind, name, KeysOf(all)));
  return &found->second;
}

}  // namespace

absl::StatusOr<const Asset*> OpContext::UseAsset(const std::string& name) {
  LADLE_ASSIGN_OR_RETURN(const Asset* asset, Find("asset", resources_.assets, name));
  used_["assets." + name] = asset->hash;
  return asset;
}

absl::StatusOr<const CustomOp*> OpContext::UseCustomOp(const std::string& name) {
  LADLE_ASSIGN_OR_RETURN(const CustomOp* op, Find("custom op", resources_.custom_ops, name));
  used_["custom." + name] = op->version;
  return op;
}

}  // namespace ladle
