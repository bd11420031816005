// Turns the labels in tables, which may be numbers, names, lists or one-hot columns, into classes.

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "core/data/class_names.h"
#include "core/data/record.h"
#include "core/formats/table/columns.h"

namespace ladle {

class TableLabels {
 public:
  // Looks at the rows of every split, so that a class has one number in all of them. `base` is the
  // config's folder. The tables and `spec` must outlive the result.
  static absl::StatusOr<TableLabels> Number(std::span<const ImageTable> tables,
                                            const v1::Dataset& spec, const std::string& base);

  // Empty unless the classes have names.
  const ClassNames& class_names() const { return class_names_; }

  const std::vector<OpenQuestion>& questions() const { return questions_; }

  // Nothing if the row has no label, which differs from a list without classes. Errors need the
  // row's place before them.
  absl::StatusOr<std::optional<Record::Integers>> ClassesOf(const ImageTable& images,
                                                            int64_t row) const;

 private:
  explicit TableLabels(const v1::Dataset& spec) : spec_(&spec) {}

  absl::Status NumberColumns(std::span<const ImageTable> tables, const std::string& base);
  absl::StatusOr<Record::Integers> ClassesOfOnes(const ImageTable& images, int64_t row) const;

  const v1::Dataset* spec_;
  ClassNames class_names_;
  std::vector<OpenQuestion> questions_;
  // By a label's text, or by the name of one of `label_columns`. A mark such as NaN is not among
  // them.
  absl::flat_hash_map<std::string_view, int32_t> classes_;
};

}  // namespace ladle
