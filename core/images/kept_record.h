#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/data/record.h"

namespace ladle {

// Stands in for a record whose image is not needed, so that its label can be had without reading
// megabytes. Formats differ in which kinds a field can be read as, so it keeps what the record
// answered for each kind.
class KeptRecord final : public Record {
 public:
  // All of a record but the values of its image. `aliases` are further keys that it may answer to.
  // Empty if that comes to too much to keep beside a small image.
  static std::string Serialize(const Record& record, std::string_view image_key,
                               std::span<const std::string> aliases);

  // Points into `serialized`. Safe on any bytes.
  void Assign(std::string_view serialized);

  std::vector<std::string_view> Keys() const override;
  bool Has(std::string_view key) const override { return Find(key) != nullptr; }
  Kind KindOf(std::string_view key) const override;
  absl::StatusOr<std::vector<std::string_view>> Strings(std::string_view key) const override;
  absl::StatusOr<std::vector<double>> Doubles(std::string_view key) const override;
  absl::StatusOr<Integers> Int64s(std::string_view key) const override;

 private:
  struct Field {
    std::string_view key;
    // A digit for its kind, and then one for each kind that it can be read as.
    std::string_view kinds;
    // A piece for each of the latter.
    std::string_view values;
  };

  const Field* Find(std::string_view key) const;
  absl::StatusOr<std::string_view> ValuesAs(std::string_view key, Kind wanted) const;

  std::vector<Field> fields_;
};

}  // namespace ladle
