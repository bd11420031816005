#include "core/formats/table/columns.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "core/base/choices.h"
#include "core/base/status.h"
#include "core/formats/files/split_names.h"
#include "core/formats/parquet/parquet_folder.h"
#include "core/formats/table/parquet_table.h"
#include "core/formats/table/parse_table.h"
#include "core/storage/listing.h"
#include "core/storage/paths.h"
#include "core/storage/text_file.h"

namespace ladle {
namespace {

using Kind = Record::Kind;
using Words = std::initializer_list<std::string_view>;

// How many rows tell what a column is like.
constexpr int64_t kSampledRows = 1000;

// Columns of true and false that tell the split, as fastai's `is_valid` does.
struct SplitFlag {
  std::string_view heading, if_true, if_false;
};
constexpr auto kSplitFlags = std::to_array<SplitFlag>({{"valid", "valid", "train"},
                                                       {"val", "val", "train"},
                                                       {"test", "test", "train"},
                                                       {"train", "train", "test"},
                                                       {"training", "train", "test"},
                                                       {"trainingimage", "train", "test"}});

// Null unless the heading is a flag's, with or without `is` before it.
const SplitFlag* FlagOf(std::string_view heading) {
  const auto* flag =
      std::ranges::find(kSplitFlags, absl::StripPrefix(heading, "is"), &SplitFlag::heading);
  return flag == kSplitFlags.end() ? nullptr : flag;
}

bool IsOneOf(std::string_view heading, Words words) {
  return std::ranges::count(words, heading) > 0;
}

template <typename Test>
std::vector<int> ColumnsWhere(const Table& table, Test test) {
  std::vector<int> columns;
  for (int column = 0; column < std::ssize(table.columns()); ++column) {
    if (test(column, table.columns()[column].heading)) columns.push_back(column);
  }
  return columns;
}

std::vector<std::string> NamesOf(const Table& table, const std::vector<int>& columns) {
  std::vector<std::string> names;
  names.reserve(columns.size());
  for (const int column : columns) names.push_back(table.columns()[column].name);
  return names;
}

// For each column, the share of its first values that pass.
template <typename Test>
std::vector<double> Shares(const Table& table, Test test) {
  std::vector<double> passed(table.columns().size());
  std::vector<double> all(table.columns().size());
  for (int64_t row = 0; row < std::min(table.num_rows(), kSampledRows); ++row) {
    table.ForEachValue(row, [&](int column, std::string_view text) {
      ++all[column];
      passed[column] += test(text) ? 1 : 0;
    });
  }
  for (size_t i = 0; i < all.size(); ++i) passed[i] /= std::max(all[i], 1.0);
  return passed;
}

bool IsMetadata(const std::string& path) {
  return IsOneOf(NameOf(path), {kMetadataCsv, kMetadataJsonLines, kMetadataParquet});
}

// The keys of the records' own fields are no columns, though the settings may state them.
bool StatesImageColumn(const v1::Dataset& spec) {
  return !IsOneOf(spec.image_field_key(), {"", "image/encoded"});
}

bool StatesLabelColumn(const v1::Dataset& spec) {
  return !IsOneOf(spec.label_field_key(), {"", "label", "image/class/label"});
}

absl::StatusOr<int> FindPathColumn(const Table& table, const v1::Dataset& spec,
                                   const std::string& base) {
  if (StatesImageColumn(spec))
    return At("image_field_key", table.FindStated(spec.image_field_key()));
  if (IsMetadata(table.path()) && table.Find("file_name")) return *table.Find("file_name");
  const auto named = ColumnsWhere(table, [](int, auto& name) { return IsPathHeading(name); });
  if (named.size() == 1) return named[0];
  const std::vector<double> images = Shares(table, HasImageExtension);
  const auto alike = ColumnsWhere(table, [&](int column, auto&) { return images[column] > 0.5; });
  if (alike.size() == 1) return alike[0];
  // It may be a map file's columns under other names.
  if (const int count = static_cast<int>(table.columns().size()); count == 2 || count == 3) {
    const std::string_view first = table.Cell(0, count - 2);
    for (const std::string_view folder : {FolderOf(table.path()), std::string_view(base)}) {
      const std::string path = ResolvePath(folder, absl::StripPrefix(first, ".../"));
      if (!first.empty() && StatFile(path).ok() && !IsFolder(path)) return count - 2;
    }
  }
  if (!alike.empty()) {
    return Invalid(table.path(), ": the columns ", QuotedList(NamesOf(table, alike)),
                   " all name images; set image_field_key to one of them");
  }
  const std::string found = SuggestImagePath(table, base);
  return Invalid(table.path(), ": none of its columns ", table.ListColumns(), " holds a path",
                 found.empty()
                     ? "; say where the images lie, as in `image_path: \"train/{" +
                           (table.columns().empty() ? "id" : table.columns()[0].name) + "}.jpg\"`"
                     : found);
}

absl::Status ChoosePath(const v1::Dataset& spec, const std::string& base, ImageTable& images) {
  if (spec.image_path().empty()) {
    LADLE_ASSIGN_OR_RETURN(const int column, FindPathColumn(images.table, spec, base));
    images.path = PathTemplate::Of(images.table.columns()[column].name);
  } else if (StatesImageColumn(spec)) {
    return Invalid("image_path and image_field_key both say where the images are; remove one");
  } else {
    LADLE_ASSIGN_OR_RETURN(images.path, PathTemplate::Parse(spec.image_path()));
  }
  for (const std::string& name : images.path.Names()) {
    LADLE_ASSIGN_OR_RETURN(images.path_columns.emplace_back(),
                           At("image_path", images.table.FindStated(name)));
  }
  return absl::OkStatus();
}

bool IsBit(std::string_view text) {
  const int64_t number = ParseWholeOrTruth(text).value_or(-1);
  return number == 0 || number == 1;
}

bool IsNamedAsLabel(const Table::Column& column) {
  return IsClassHeading(column.heading) || !column.class_names.empty();
}

// Among columns that are each a class, `train` is the vehicle.
std::vector<int> FindSplitFlags(const Table& table, const v1::Dataset& spec) {
  const std::vector<double> bits = Shares(table, IsBit);
  const auto other_bits = ColumnsWhere(
      table, [&](int column, auto& heading) { return bits[column] == 1 && !FlagOf(heading); });
  const bool has_label = StatesLabelColumn(spec) || !spec.label_columns().empty() ||
                         std::ranges::any_of(table.columns(), IsNamedAsLabel);
  const bool may_be_classes =
      !has_label && (!other_bits.empty() || NameOf(table.path()) == kClassesCsv);
  return ColumnsWhere(table, [&](int column, const std::string& heading) {
    if (FlagOf(heading) == nullptr || table.columns()[column].kind != Kind::kIntegers) return false;
    const auto is_it = [&](const std::string& name) { return HeadingOf(name) == heading; };
    if (std::ranges::any_of(spec.label_columns(), is_it)) return false;
    return heading.starts_with("is") || (bits[column] == 1 && !may_be_classes);
  });
}

std::optional<int> FindSplitColumn(const Table& table, const std::vector<int>& flags) {
  const std::vector<double> splits =
      Shares(table, [](std::string_view text) { return ParseSplitName(text).has_value(); });
  const auto named = ColumnsWhere(table, [](int, auto& heading) { return heading == "split"; });
  if (!named.empty()) return named[0];
  const std::vector<double> bare_splits = Shares(table, [](std::string_view text) {
    const std::optional<SplitName> split = ParseSplitName(text);
    return split && split->rest.empty();
  });
  const auto alike = ColumnsWhere(table, [&](int column, const std::string& heading) {
    if (std::ranges::count(flags, column) > 0) return true;
    // Whatever it is called, a column of nothing but `train` and `test` holds splits.
    if (bare_splits[column] == 1 && !IsClassHeading(heading) && !IsPathHeading(heading))
      return true;
    return splits[column] > 0.5 &&
           (heading.ends_with("split") || IsOneOf(heading, {"set", "subset", "dataset", "partition",
                                                            "usage", "phase", "stage", "mode"}));
  });
  return alike.empty() ? std::nullopt : std::optional(alike[0]);
}

// The columns that have values and no role so far, without those that only number the rows.
std::vector<int> FreeColumns(const ImageTable& images) {
  return ColumnsWhere(images.table, [&](int column, const std::string& heading) {
    const bool is_key = column == 0 && (heading.starts_with("unnamed:") ||
                                        IsOneOf(heading, {"id", "key", "index", "idx", "imageid"}));
    return !is_key && images.table.columns()[column].kind != Kind::kNothing &&
           column != images.split && std::ranges::count(images.split_flags, column) == 0 &&
           std::ranges::count(images.path_columns, column) == 0;
  });
}

bool MayBeAClass(std::string_view heading) {
  return !heading.ends_with("fold") && !heading.ends_with("caption") &&
         !IsOneOf(heading, {"id",      "key",         "index", "idx",     "weight",     "width",
                            "height",  "size",        "text",  "url",     "prompt",     "captions",
                            "title",   "description", "score", "prob",    "confidence", "source",
                            "date",    "year",        "group", "license", "comment",    "sentence",
                            "alttext", "mask",        "rle"});
}

// Without a setting, the label is the column that is named like one, or else the only other column.
void FindLabel(ImageTable& images) {
  const Table& table = images.table;
  const std::vector<int> free = FreeColumns(images);
  // A column of fractions is a target for regression, which is passed on like any other.
  const std::vector<double> fractions = Shares(table, [&](std::string_view text) {
    const std::optional<double> number = table.NumberIn(text);
    return number && std::isfinite(*number) && *number != std::trunc(*number);
  });
  const auto named = ColumnsWhere(table, [&](int column, auto&) {
    return IsNamedAsLabel(table.columns()[column]) && fractions[column] <= 0.5;
  });
  if (named.size() == 1) {
    images.label = named[0];
    return;
  }
  const std::vector<double> bits = Shares(table, IsBit);
  std::vector<int> one_hot = free;
  std::erase_if(one_hot, [&](int column) { return bits[column] < 1; });
  if (named.empty() && NameOf(table.path()) == kClassesCsv && one_hot == free) {
    images.label_columns = one_hot;
    return;
  }
  if (named.empty() && IsMetadata(table.path()) && table.Find("file_name")) return;
  if (free.size() == 1 && MayBeAClass(table.columns()[free[0]].heading) &&
      Shares(table, HasImageExtension)[free[0]] <= 0.5) {
    if (fractions[free[0]] <= 0.5) images.label = free[0];
    return;
  }

  // In the shape of a map file, saved runs have the last column as their label.
  const int last = free.empty() ? images.split.value_or(0) : free.back();
  if (last > 0 && last <= 2 && images.path_columns == std::vector{last - 1} &&
      Shares(table, [](auto text) { return ParseWholeOrTruth(text).has_value(); })[last] == 1) {
    images.label = last;
  }
  std::string remedy = "set label_field_key to one of them";
  if (named.size() > 1) {
    remedy = "the header names several columns like a class; " + remedy;
  } else if (one_hot.size() > 1) {
    const std::string list = absl::StrJoin(NamesOf(table, one_hot), "\", \"");
    absl::StrAppend(&remedy, ", or `label_columns: [\"", list, "\"]` if each is a class");
  } else if (!images.label) {
    return;
  }
  images.questions.push_back(
      {.text =
           absl::StrCat(table.path(), ": nothing says which of its columns ", table.ListColumns(),
                        " is the label; ", remedy, ", or mark the source `unlabeled: true`"),
       .is_about_labels = true});
}

absl::Status ChooseLabel(const v1::Dataset& spec, ImageTable& images) {
  const Table& table = images.table;
  if (!spec.label_columns().empty()) {
    if (!spec.label_field_key().empty() || !spec.label_separator().empty()) {
      return Invalid("label_columns takes the place of label_field_key and label_separator");
    }
    std::vector<bool> is_taken(table.columns().size());
    for (const std::string& name : spec.label_columns()) {
      LADLE_ASSIGN_OR_RETURN(const int column, At("label_columns", table.FindStated(name)));
      if (is_taken[column]) return Invalid("label_columns names ", Quoted(name), " twice");
      is_taken[column] = true;
      images.label_columns.push_back(column);
    }
    return absl::OkStatus();
  }
  if (StatesLabelColumn(spec) || table.FindStated(spec.label_field_key()).ok()) {
    LADLE_ASSIGN_OR_RETURN(images.label,
                           At("label_field_key", table.FindStated(spec.label_field_key())));
    return absl::OkStatus();
  }
  FindLabel(images);
  return absl::OkStatus();
}

absl::StatusOr<Table> ReadTable(const std::string& path, const std::vector<std::string>& expected) {
  if (HasParquetName(path)) return ReadParquetTable(path);
  LADLE_ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path, Table::kMaxBytes));
  return ParseTable(path, text, expected);
}

}  // namespace

std::string_view ImageTable::SplitOf(int64_t row) const {
  for (const int column : split_flags) {
    if (ParseWholeOrTruth(table.Cell(row, column)).value_or(0) != 0) {
      return FlagOf(table.columns()[column].heading)->if_true;
    }
  }
  const std::string_view cell = table.Cell(row, *split);
  if (split_flags.empty() || !ParseWholeOrTruth(cell)) return cell;
  return FlagOf(table.columns()[*split].heading)->if_false;
}

absl::StatusOr<std::vector<std::string>> StatedColumns(const v1::Dataset& spec) {
  std::vector<std::string> names;
  if (!spec.image_path().empty()) {
    LADLE_ASSIGN_OR_RETURN(const PathTemplate path, PathTemplate::Parse(spec.image_path()));
    names = path.Names();
  }
  if (StatesImageColumn(spec)) names.push_back(spec.image_field_key());
  if (StatesLabelColumn(spec)) names.push_back(spec.label_field_key());
  names.insert(names.end(), spec.label_columns().begin(), spec.label_columns().end());
  return names;
}

absl::StatusOr<ImageTable> ReadImageTable(const std::string& path, const v1::Dataset& spec,
                                          const std::string& base) {
  LADLE_ASSIGN_OR_RETURN(std::vector<std::string> expected, StatedColumns(spec));
  if (IsMetadata(path)) expected.emplace_back("file_name");
  LADLE_ASSIGN_OR_RETURN(Table table, ReadTable(path, expected));
  ImageTable images = {std::move(table)};
  LADLE_RETURN_IF_ERROR(ChoosePath(spec, base, images));
  std::vector<int> flags = FindSplitFlags(images.table, spec);
  images.split = FindSplitColumn(images.table, flags);
  if (std::ranges::count(flags, images.split.value_or(-1)) > 0)
    images.split_flags = std::move(flags);
  LADLE_RETURN_IF_ERROR(ChooseLabel(spec, images));
  if (images.label == images.split && StatesLabelColumn(spec)) images.split.reset();
  return images;
}

std::string SuggestImagePath(const Table& table, const std::string& base) {
  // In a bucket each try is a request.
  constexpr size_t kMaxFolders = 12;
  constexpr int kMaxColumns = 3;
  std::vector<std::string> folders = {std::string(FolderOf(table.path()))};
  for (size_t i = 0; i < folders.size() && folders.size() < kMaxFolders; ++i) {
    for (const FolderEntry& entry : ListFolder(folders[i]).value_or(std::vector<FolderEntry>())) {
      if (entry.is_folder && folders.size() < kMaxFolders) {
        folders.push_back(JoinPath(folders[i], entry.name));
      }
    }
  }
  for (int column = 0; column < std::min<int>(table.columns().size(), kMaxColumns); ++column) {
    const std::string_view cell = table.Cell(0, column);
    for (const std::string& folder : folders) {
      for (const char* end : {"", ".jpg", ".png", ".jpeg", ".JPEG", ".tif"}) {
        const std::string path = JoinPath(folder, absl::StrCat(cell, end));
        if (!HasImageExtension(path) || !StatFile(path).ok()) continue;
        const std::string whole = JoinPath(folder, "{" + table.columns()[column].name + "}" + end);
        return absl::StrCat("; the images seem to lie at `image_path: \"",
                            absl::StripPrefix(whole, JoinPath(base, "")), "\"`");
      }
    }
  }
  return "";
}

}  // namespace ladle
