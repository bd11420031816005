#include "core/formats/table/table_labels.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/choices.h"
#include "core/base/status.h"
#include "core/formats/files/split_names.h"
#include "core/storage/listing.h"
#include "core/storage/paths.h"

namespace ladle {
namespace {

// Calls `use` with each label of the row. False if the row has none, not even an empty list.
bool ForEachLabel(const ImageTable& images, int64_t row, const std::string& separator,
                  absl::FunctionRef<void(std::string_view)> use) {
  bool is_present = !separator.empty() && images.table.form() != Table::Form::kJsonLines &&
                    images.table.form() != Table::Form::kParquet;
  images.table.ForEachValue(row, [&](int column, std::string_view text) {
    if (column != images.label) return;
    is_present = true;
    if (separator.empty()) {
      text = absl::StripAsciiWhitespace(text);
      if (!text.empty()) use(text);
      return;
    }
    // pandas saves a list as Python prints it: ['a', 'b'].
    const bool is_printed = text.starts_with('[') && text.ends_with(']');
    if (is_printed) text = text.substr(1, text.size() - 2);
    for (std::string_view label : absl::StrSplit(text, separator)) {
      label = absl::StripAsciiWhitespace(label);
      if (is_printed && label.size() >= 2 && label.find_first_of("'\"") == 0) {
        label = label.substr(1, label.size() - 2);
      }
      if (!label.empty()) use(label);
    }
  });
  return is_present;
}

// A label's text, and the first row that has it.
struct Label {
  absl::Status Fault(std::string_view cause) const {
    return Invalid(images->table.PlaceOf(row), ": the label ", Quoted(text), " in column ",
                   Quoted(images->table.columns()[*images->label].name), " ", cause);
  }

  std::string_view text;
  const ImageTable* images = nullptr;
  int64_t row = 0;
};

bool IsNumber(const Label& label) {
  return ParseWholeOrTruth(label.text) || ParseDecimal(label.text);
}

bool AreNumbers(const std::vector<Label>& labels) {
  return std::ranges::all_of(
      labels, [](const Label& label) { return IsNumber(label) || IsMissingNumber(label.text); });
}

// Among numbers, NaN and its like mean no label, and are left out.
std::vector<Label> DistinctLabels(std::span<const ImageTable> tables, const v1::Dataset& spec) {
  std::vector<Label> labels;
  absl::flat_hash_set<std::string_view> seen;
  for (const ImageTable& images : tables) {
    for (int64_t row = 0; images.label && row < images.table.num_rows(); ++row) {
      ForEachLabel(images, row, spec.label_separator(), [&](std::string_view text) {
        if (seen.insert(text).second) labels.push_back({text, &images, row});
      });
    }
  }
  if (AreNumbers(labels))
    std::erase_if(labels, [](const Label& label) { return IsMissingNumber(label.text); });
  return labels;
}

std::set<std::string> NamesOf(const std::vector<Label>& labels) {
  std::set<std::string> names;
  for (const Label& label : labels) names.emplace(label.text);
  return names;
}

// The separator, if the label seems to list several classes.
std::string_view LikelySeparator(const Label& label, const std::set<std::string>& names) {
  if (label.text.starts_with('[') && label.text.ends_with(']')) {
    // NumPy prints its lists without commas.
    return absl::StrContains(label.text, ' ') && !absl::StrContains(label.text, ',') ? " " : ",";
  }
  const std::string& heading = label.images->table.columns()[*label.images->label].heading;
  const bool is_plural = heading == "labels" || heading == "tags" || heading == "classes";
  for (const std::string_view separator : {"|", ";", ",", " "}) {
    const std::vector<std::string_view> parts =
        absl::StrSplit(label.text, separator, absl::SkipWhitespace());
    const auto is_class = [&](std::string_view part) {
      return ParseWholeOrTruth(part) ||
             names.contains(std::string(absl::StripAsciiWhitespace(part)));
    };
    if (parts.size() > 1 && (is_plural || separator == "|" || std::ranges::all_of(parts, is_class)))
      return separator;
  }
  return "";
}

// Any text would make a class, so this refuses what is more likely a slip or a list than a name.
absl::Status CheckAreNames(const std::vector<Label>& labels, const std::set<std::string>& names,
                           const v1::Dataset& spec) {
  constexpr std::string_view kOrElse =
      ", or state `class_order: text` to take every label as a name";
  const bool has_numbers = std::ranges::any_of(
      labels, [](const Label& label) { return IsNumber(label) && !IsMissingNumber(label.text); });
  std::map<std::string, std::string_view> by_spelling;
  for (const Label& label : labels) {
    const std::string_view separator =
        spec.label_separator().empty() ? LikelySeparator(label, names) : "";
    if (!separator.empty()) {
      return label.Fault(absl::StrCat("seems to list several classes; set `label_separator: \"",
                                      separator, "\"`", kOrElse));
    }
    if (!has_numbers && IsMissingNumber(label.text) &&
        !absl::EqualsIgnoreCase(label.text, "none")) {
      return label.Fault(absl::StrCat("seems to mean no label; empty the cell", kOrElse));
    }
    const auto [twin, is_new] =
        by_spelling.emplace(absl::AsciiStrToLower(absl::StripSuffix(label.text, ".")), label.text);
    if (!is_new) {
      return label.Fault(absl::StrCat("differs from ", Quoted(twin->second),
                                      " only in case or a final dot; correct it", kOrElse));
    }
  }
  if (!has_numbers) return absl::OkStatus();
  return std::ranges::find_if_not(labels, IsNumber)
      ->Fault(absl::StrCat("is no number, though others are; correct it", kOrElse));
}

// The labels in another table that is read with the same settings.
absl::StatusOr<std::set<std::string>> NamesInTable(const std::string& path, const v1::Dataset& spec,
                                                   const std::string& base) {
  LADLE_ASSIGN_OR_RETURN(const ImageTable other, ReadImageTable(path, spec, base));
  return NamesOf(DistinctLabels({&other, 1}, spec));
}

absl::StatusOr<ClassNames> StatedClasses(const std::set<std::string>& names,
                                         const v1::Dataset& spec, const std::string& base) {
  const std::string path = ResolvePath(base, spec.classes_from());
  if (const std::string end = ExtensionOf(path);
      end == "csv" || end == "tsv" || end == "jsonl" || end == "parquet") {
    const auto theirs = NamesInTable(path, spec, base);
    if (theirs.ok() && !theirs->empty()) return OrderClasses(*theirs, spec);
    if (absl::IsUnavailable(theirs.status())) return theirs.status();
    // If it is no table of images, it may still be a list with one class a line.
  }
  return ReadClassesFrom(path, names, spec);
}

// The training table beside a held-out one, or in the training folder beside its folder; or empty.
absl::StatusOr<std::string> TrainingTableOf(const std::string& path) {
  LADLE_ASSIGN_OR_RETURN(std::string training, TrainingTwinOf(path));
  if (!training.empty()) return training;
  LADLE_ASSIGN_OR_RETURN(training, TrainingTwinOf(std::string(FolderOf(AbsolutePath(path)))));
  return training.empty() ? "" : JoinPath(training, NameOf(path));
}

// A validation table that lacks a class takes the numbers of the training table beside it. Empty if
// its one label only fills the column, as `unknown` does in a competition's test table.
absl::StatusOr<ClassNames> OwnClasses(const std::string& path, const std::set<std::string>& names,
                                      const v1::Dataset& spec, const std::string& base) {
  LADLE_ASSIGN_OR_RETURN(const std::string training, TrainingTableOf(path));
  if (training.empty()) return OrderClasses(names, spec);
  const auto theirs = NamesInTable(training, spec, base);
  if (absl::IsUnavailable(theirs.status())) return theirs.status();
  if (absl::IsNotFound(theirs.status()) || (theirs.ok() && theirs->empty())) {
    return OrderClasses(names, spec);
  }
  if (!theirs.ok()) {
    return Invalid(path, " numbers its classes like the training table beside it, unless ",
                   "classes_from is set, but: ", theirs.status().message());
  }
  const auto extra =
      std::ranges::find_if(names, [&](auto& name) { return !theirs->contains(name); });
  if (extra == names.end()) return OrderClasses(*theirs, spec);
  if (names.size() == 1) return ClassNames();
  return Invalid(path, " has the class ", Quoted(*extra), ", which ", training,
                 " lacks; give both datasets the same classes_from");
}

ClassNames NamesOfLabelColumns(const ImageTable& images) {
  ClassNames names;
  for (const int column : images.label_columns)
    names.push_back(images.table.columns()[column].name);
  return names;
}

// Where the settings do not list the columns. Roboflow gives each split only those of its own
// classes.
absl::StatusOr<ClassNames> ClassesOfColumns(std::span<const ImageTable> tables,
                                            const v1::Dataset& spec, const std::string& base) {
  const ImageTable& widest =
      *std::ranges::max_element(tables, {}, [](auto& each) { return each.label_columns.size(); });
  ClassNames own = NamesOfLabelColumns(widest);
  const bool is_stated = !spec.classes_from().empty();
  LADLE_ASSIGN_OR_RETURN(const std::string other, is_stated ? ResolvePath(base, spec.classes_from())
                                                            : TrainingTableOf(widest.table.path()));
  if (other.empty()) return own;
  if (NameOf(other) != kClassesCsv) return ReadClassesFrom(other, {own.begin(), own.end()}, spec);
  const absl::StatusOr<ImageTable> theirs = ReadImageTable(other, spec, base);
  if (theirs.ok()) return NamesOfLabelColumns(*theirs);
  if (absl::IsNotFound(theirs.status()) && !is_stated) return own;
  return theirs.status();
}

// The names that Parquet files give the numbers in their label column. Usually empty.
absl::StatusOr<ClassNames> DeclaredClasses(std::span<const ImageTable> tables) {
  ClassNames declared;
  for (const ImageTable& images : tables) {
    if (!images.label) continue;
    const ClassNames& own = images.table.columns()[*images.label].class_names;
    if (declared.empty()) declared = own;
    if (own.empty() || own == declared) continue;
    return Invalid(images.table.path(), " names its classes differently from the tables before it");
  }
  return declared;
}

}  // namespace

absl::Status TableLabels::NumberColumns(std::span<const ImageTable> tables,
                                        const std::string& base) {
  const v1::Dataset& spec = *spec_;
  const bool is_listed = !spec.label_columns().empty();
  if ((is_listed && !spec.classes_from().empty()) || spec.has_class_order() ||
      spec.label_encoding() == v1::Dataset::LABEL_ENCODING_MULTI_HOT) {
    return Invalid("the order of label_columns numbers the classes; remove classes_from, ",
                   "class_order and label_encoding");
  }
  class_names_.assign(spec.label_columns().begin(), spec.label_columns().end());
  if (!is_listed) {
    LADLE_ASSIGN_OR_RETURN(class_names_, ClassesOfColumns(tables, spec, base));
  }
  absl::flat_hash_map<std::string_view, int32_t> by_name;
  for (int32_t number = 0; const std::string& name : class_names_) by_name.emplace(name, number++);
  for (const ImageTable& images : tables) {
    if (images.label_columns.empty()) {
      return Invalid(images.table.path(), " has no columns of classes, though other tables have");
    }
    for (int32_t place = 0; const int column : images.label_columns) {
      const std::string& name = images.table.columns()[column].name;
      if (!is_listed && !by_name.contains(name)) {
        return Invalid(images.table.path(), " has the class ", Quoted(name),
                       ", which is not among ", QuotedList(class_names_),
                       "; list all classes in a file, one a line, and ",
                       "name it as classes_from in the dataset of each split");
      }
      classes_[name] = is_listed ? place++ : by_name[name];
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Record::Integers> TableLabels::ClassesOfOnes(const ImageTable& images,
                                                            int64_t row) const {
  std::vector<std::string_view> cells(images.table.columns().size());
  images.table.ForEachValue(row, [&](int column, std::string_view text) { cells[column] = text; });
  Record::Integers classes;
  for (const int column : images.label_columns) {
    const std::string& name = images.table.columns()[column].name;
    const int64_t bit = ParseWholeOrTruth(cells[column]).value_or(-1);
    if (bit != 0 && bit != 1) {
      return Invalid("column ", Quoted(name), " holds ", Quoted(cells[column]),
                     ", but label_columns takes only 0 and 1");
    }
    if (bit == 1) classes.push_back(classes_.at(name));
  }
  return classes;
}

absl::StatusOr<TableLabels> TableLabels::Number(std::span<const ImageTable> tables,
                                                const v1::Dataset& spec, const std::string& base) {
  TableLabels result(spec);
  if (std::ranges::any_of(tables, [](auto& images) { return !images.label_columns.empty(); })) {
    LADLE_RETURN_IF_ERROR(result.NumberColumns(tables, base));
    return result;
  }
  LADLE_ASSIGN_OR_RETURN(const ClassNames declared, DeclaredClasses(tables));
  result.class_names_ = declared;
  const std::vector<Label> labels = DistinctLabels(tables, spec);
  if (labels.empty()) return result;
  const bool orders_names =
      spec.has_class_order() && spec.class_order() != v1::Dataset::CLASS_ORDER_NUMBER;
  bool are_names = orders_names || !AreNumbers(labels);
  if (!spec.classes_from().empty()) {
    const std::set<std::string> names = NamesOf(labels);
    LADLE_ASSIGN_OR_RETURN(result.class_names_, StatedClasses(names, spec, base));
    // Numbers are places in the list, unless it is a list of those very numbers.
    const std::set<std::string> listed(result.class_names_.begin(), result.class_names_.end());
    are_names |= std::ranges::includes(listed, names);
  } else if (are_names) {
    const std::set<std::string> names = NamesOf(labels);
    if (!spec.has_class_order()) LADLE_RETURN_IF_ERROR(CheckAreNames(labels, names, spec));
    LADLE_ASSIGN_OR_RETURN(result.class_names_,
                           OwnClasses(tables[0].table.path(), names, spec, base));
    if (result.class_names_.empty()) return result;
  }
  if (!declared.empty()) {
    if (result.class_names_ != declared) {
      return Invalid(tables[0].table.path(), " numbers its classes itself; remove classes_from ",
                     "and class_order");
    }
    are_names = false;
  }

  absl::flat_hash_map<std::string_view, int32_t> by_name;
  for (int32_t number = 0; are_names && number < std::ssize(result.class_names_); ++number) {
    if (!by_name.emplace(result.class_names_[number], number).second) {
      return Invalid(spec.classes_from(), ": it names ", Quoted(result.class_names_[number]),
                     " twice");
    }
  }
  constexpr std::string_view kHasComma =
      "seems to list several classes; set `label_separator: \",\"`, or if it is one class, write "
      "it "
      "without a comma";
  for (const Label& label : labels) {
    const bool has_comma = absl::StrContains(label.text, ',');
    if (are_names) {
      if (AsUtf8(label.text) != label.text)
        return label.Fault("is not UTF-8; save the table as that");
      if (!by_name.contains(label.text)) {
        return label.Fault("is not in classes_from, which has " + QuotedList(result.class_names_));
      }
      result.classes_[label.text] = by_name[label.text];
    } else if (const auto number = ParseWholeOrTruth(label.text);
               number && *number >= -INT32_MAX && *number <= INT32_MAX) {
      result.classes_[label.text] = static_cast<int32_t>(*number);
      // Saved runs take 1,0 for a decimal.
      if (has_comma && !label.images->table.NumberIn(label.text) && result.questions_.empty()) {
        result.questions_.push_back(
            {std::string(label.Fault(kHasComma).message()), /*is_about_labels=*/true});
      }
    } else if (has_comma) {
      return label.Fault(kHasComma);
    } else {
      return label.Fault(
          "must be a whole number or a name; a target for regression is no label, "
          "so list its column in the pipeline's `features`");
    }
  }
  return result;
}

absl::StatusOr<std::optional<Record::Integers>> TableLabels::ClassesOf(const ImageTable& images,
                                                                       int64_t row) const {
  if (!images.label_columns.empty()) return ClassesOfOnes(images, row);
  if (!images.label) return std::nullopt;
  Record::Integers classes;
  bool is_missing = false;
  const bool is_present = ForEachLabel(images, row, spec_->label_separator(), [&](auto text) {
    const auto found = classes_.find(text);
    is_missing |= found == classes_.end();
    if (found != classes_.end()) classes.push_back(found->second);
  });
  if (!is_present || is_missing) return std::nullopt;
  return classes;
}

}  // namespace ladle
