#include "core/labels/record_keys.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "core/base/status.h"
#include "core/storage/cache/read_plan.h"

namespace ladle {
namespace {

constexpr std::string_view kNameless = "image";
constexpr size_t kDigits = 2 * Identity::kImageBytes;

// The digest that `key` ends with, and the name before it. Its `image` is 0 if there is none.
Identity ParseDigestKey(std::string_view key) {
  Identity identity;
  if (key.size() <= kDigits + 1) return {};
  const std::string_view name = key.substr(0, key.size() - kDigits - 1);
  if (key[name.size()] != '#' ||
      !absl::SimpleHexAtoi(key.substr(name.size() + 1), &identity.image)) {
    return {};
  }
  identity.name = HashOfName(name);
  return identity;
}

}  // namespace

absl::StatusOr<RecordKeys> RecordKeys::Open(std::shared_ptr<const Dataset> dataset,
                                            const RecordIdentities& identities) {
  RecordKeys keys(std::move(dataset));
  const RecordRun all = {0, identities.num_records()};
  keys.identities_.reserve(all.count);
  std::vector<uint64_t> names;
  const auto note = [&](int64_t, const Identity& identity) {
    keys.identities_.push_back(identity);
    if (identity.name != 0) names.push_back(identity.name);
  };
  LADLE_RETURN_IF_ERROR(identities.Visit(identities.native_kind(), {&all, 1}, note));
  std::ranges::sort(names);
  for (size_t i = 1; i < names.size(); ++i) {
    if (names[i] == names[i - 1]) keys.repeated_names_.insert(names[i]);
  }
  return keys;
}

std::string RecordKeys::KeyOf(int64_t index, std::string_view name) const {
  const Identity& identity = identities_[index];
  if (identity.name != 0 && !repeated_names_.contains(identity.name)) return AsUtf8(name);
  if (identity.name == 0 && identity.image == 0) return "";
  return absl::StrFormat("%s#%0*x", identity.name == 0 ? std::string(kNameless) : AsUtf8(name),
                         static_cast<int>(kDigits), identity.image);
}

std::string RecordKeys::Of(int64_t index, const Record& record) const {
  return KeyOf(index, names_.AnyOf(record));
}

absl::StatusOr<std::string> RecordKeys::Of(int64_t index, ReadBuffer& buffer) const {
  if (identities_[index].name == 0) return KeyOf(index, "");
  const Reader& reader = *dataset_->reader;
  const absl::StatusOr<const Record*> record = reader.Read(index, Wanted::kAllButImage, buffer);
  if (!record.ok()) return At(reader.Place(index), record.status());
  return Of(index, **record);
}

absl::Status RecordKeys::ForEach(
    int64_t first, int64_t end,
    absl::FunctionRef<void(int64_t index, std::string_view key)> use) const {
  const ReadScope scope(ReadScope::Mode::kInOrder);
  ReadBuffer buffer;
  for (int64_t index = first; index < end; ++index) {
    LADLE_ASSIGN_OR_RETURN(const std::string key, Of(index, buffer));
    use(index, key);
  }
  return absl::OkStatus();
}

std::vector<std::vector<uint32_t>> RecordKeys::Find(std::span<const std::string> keys) const {
  // By the hash of a name, and a digest or else 0.
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, std::vector<uint32_t>> wanted;
  for (const std::string& key : keys) {
    if (!key.empty()) wanted[{HashOfName(key), 0}];
    if (const auto [name, image] = ParseDigestKey(key); image != 0) wanted[{name, image}];
  }
  const uint64_t nameless = HashOfName(kNameless);
  for (uint32_t record = 0; record < identities_.size(); ++record) {
    const auto note = [&](uint64_t name, uint64_t image) {
      if (const auto found = wanted.find({name, image}); found != wanted.end()) {
        found->second.push_back(record);
      }
    };
    const auto [name, image] = identities_[record];
    if (name != 0) note(name, 0);
    if (image != 0) note(name == 0 ? nameless : name, image);
  }
  std::vector<std::vector<uint32_t>> records;
  records.reserve(keys.size());
  for (const std::string& key : keys) {
    const auto [name, image] = ParseDigestKey(key);
    std::vector<uint32_t>& found = records.emplace_back(wanted[{HashOfName(key), 0}]);
    if (found.empty() && image != 0) found = wanted[{name, image}];
  }
  return records;
}

}  // namespace ladle
