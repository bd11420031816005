#include "core/formats/tfrecord/tfds_features.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/status.h"
#include "core/data/json_fields.h"
#include "core/storage/listing.h"
#include "core/storage/text_file.h"

namespace ladle {
namespace {

// Old releases list every class name in the file.
constexpr size_t kMaxFileBytes = 64 << 20;

// The releases of TFDS differ in which of these they put around a feature.
constexpr auto kWrappers =
    std::to_array<std::string_view>({"featuresDict", "features", "content", "image", "tensor"});

// Whether a flattened key of the file, such as features/image/image/dtype, gives that of `feature`.
bool IsDtypeOf(std::string_view key, std::string_view feature) {
  if (!absl::ConsumeSuffix(&key, "/dtype")) return false;
  std::string unmatched = absl::StrCat(feature, "/");
  for (const std::string_view name : absl::StrSplit(key, '/')) {
    if (unmatched.starts_with(absl::StrCat(name, "/"))) {
      unmatched.erase(0, name.size() + 1);
    } else if (std::ranges::count(kWrappers, name) == 0) {
      return false;
    }
  }
  return unmatched.empty();
}

// Such as "uint8" or "float32". Empty if `shard` is not named as TFDS names them, has no such file
// beside it, or the file does not say.
absl::StatusOr<std::string> TfdsDtype(const std::string& shard, std::string_view key) {
  const std::string_view name = NameOf(shard);
  if (!absl::StrContains(name, ".tfrecord-") && !absl::StrContains(name, ".array_record-"))
    return "";
  const std::string path = JoinPath(FolderOf(shard), "features.json");
  const absl::StatusOr<std::string> text = At(path, ReadTextFile(path, kMaxFileBytes));
  if (absl::IsNotFound(text.status())) return "";
  LADLE_RETURN_IF_ERROR(text.status());
  PlainRecord features;
  // The fault is in no record, so it must not pass for one that `on_error: skip` covers.
  const absl::Status parsed = AddJsonFields(*text, features);
  LADLE_RETURN_IF_ERROR(IsBadRecord(parsed) ? Invalid(path, ": ", parsed.message()) : parsed);
  for (const std::string_view each : features.Keys()) {
    if (IsDtypeOf(each, key)) return std::string(features.Bytes(each).value_or(""));
  }
  return "";
}

}  // namespace

absl::StatusOr<bool> HasFloatImages(const v1::Dataset& spec, const std::string& shard) {
  const std::string_view key =
      spec.image_field_key().empty() ? std::string_view("image") : spec.image_field_key();
  LADLE_ASSIGN_OR_RETURN(const std::string dtype, TfdsDtype(shard, key));
  if (!dtype.starts_with("float")) return false;
  // Raw floats are a list of numbers, and no PNG.
  if (!spec.value_range().empty()) return spec.raw_shape().empty();
  return Invalid(FolderOf(shard), ": features.json says that ", Quoted(key), " is ", dtype,
                 ", which has no set range; set value_range: [LOW, HIGH] to the values that ",
                 "become black and white");
}

}  // namespace ladle
