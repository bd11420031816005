#include "core/formats/table/table_reader.h"

#include <algorithm>

#include "core/base/hash.h"
#include "core/base/random.h"
#include "core/base/status.h"

namespace ladle {
namespace {

std::vector<std::string> TeacherKeys(const v1::Dataset& spec) {
  return {spec.probabilities_field_key(), spec.top_classes_field_key(),
          spec.confidence_field_key()};
}

// A column must not pass for one of the record's own fields, nor for a teacher's unless the
// settings say so.
std::string KeyOfColumn(const std::string& name, const v1::Dataset& spec) {
  const bool is_own = name == FileReader::kImageKey || name == FileReader::kLabelKey ||
                      name == FileReader::kClassNameKey || name == FileReader::kFileNameKey ||
                      name == "image/class/label";
  const bool is_teachers = (name == "prob" || name == "probabilities") &&
                           std::ranges::count(TeacherKeys(spec), name) == 0;
  return is_own || is_teachers ? "column/" + name : AsUtf8(name);
}

}  // namespace

class TableReader::RowRecord final : public Record {
 public:
  // Returns the fields that are not columns, for the reader to fill.
  PlainRecord& Reset(const TableReader& reader, Rows::Place place) {
    reader_ = &reader;
    place_ = place;
    return fields_;
  }

  std::vector<std::string_view> Keys() const override {
    std::vector<std::string_view> keys;
    for (const std::string_view key : fields_.Keys()) {
      if (!reader_->field_by_key_.contains(key)) keys.push_back(key);
    }
    // These views must outlast the loading of a column, which moves the keys of `fields_`.
    for (std::string_view& key : keys) key = fields_.Keep(key);
    std::vector<bool> is_listed(reader_->fields_.size());
    ForEachValue([&](int field, std::string_view) {
      if (!is_listed[field]) keys.push_back(reader_->fields_[field].key);
      is_listed[field] = true;
    });
    return keys;
  }
  bool Has(std::string_view key) const override { return With(key).Has(key); }
  Kind KindOf(std::string_view key) const override { return With(key).KindOf(key); }
  absl::StatusOr<std::vector<std::string_view>> Strings(std::string_view key) const override {
    if (!Has(key)) return NoSuchField(key);
    return fields_.Strings(key);
  }
  absl::StatusOr<std::vector<double>> Doubles(std::string_view key) const override {
    if (!Has(key)) return NoSuchField(key);
    return fields_.Doubles(key);
  }
  absl::StatusOr<Integers> Int64s(std::string_view key) const override {
    if (!Has(key)) return NoSuchField(key);
    return fields_.Int64s(key);
  }

 private:
  const Table& table() const { return reader_->rows_.tables[place_.table].table; }

  // Leaves out the columns that are no fields, and the marks of missing numbers.
  void ForEachValue(absl::FunctionRef<void(int field, std::string_view text)> use) const {
    table().ForEachValue(place_.row, [&](int column, std::string_view text) {
      const int field = reader_->field_of_column_[place_.table][column];
      if (field < 0) return;
      if (reader_->fields_[field].kind == Kind::kBytes || !IsMissingNumber(text)) use(field, text);
    });
  }

  // `fields_`, with the column of this key loaded if there is one.
  const PlainRecord& With(std::string_view key) const {
    const auto wanted = reader_->field_by_key_.find(key);
    if (wanted == reader_->field_by_key_.end() || fields_.Has(key)) return fields_;
    const Kind kind = reader_->fields_[wanted->second].kind;
    ForEachValue([&](int field, std::string_view text) {
      if (field != wanted->second) return;
      if (text.empty() && kind != Kind::kBytes) {
        fields_.AddField(key);
      } else if (kind == Kind::kIntegers) {
        fields_.AddInteger(key, ParseWholeOrTruth(text).value_or(0));
      } else if (const auto number =
                     kind == Kind::kFloats ? table().NumberIn(text) : std::nullopt) {
        fields_.AddFloat(key, *number);
      } else {
        fields_.AddBytes(key, text);
      }
    });
    return fields_;
  }

  const TableReader* reader_ = nullptr;
  Rows::Place place_;
  mutable PlainRecord fields_;
};

ReaderOrError TableReader::Open(ImageList list, Rows rows, const Input& input) {
  LADLE_ASSIGN_OR_RETURN(Indexed indexed, Index(std::move(list), input));
  const std::vector<ImageFile>& files = indexed.list.files;
  int64_t first = 0;
  while (first < std::ssize(files) && !files[first].label && !rows.lists.contains(first)) ++first;
  std::unique_ptr<TableReader> reader(
      new TableReader(std::move(indexed), std::move(rows), input.spec));
  reader->first_labeled_ = first;
  return reader;
}

TableReader::TableReader(Indexed indexed, Rows rows, const v1::Dataset& spec)
    : FileReader(std::move(indexed)), rows_(std::move(rows)) {
  DeclareFields(spec);
  HashFields(spec);
  declarations_.label_keys = {std::string(kLabelKey)};
  if (!spec.image_field_key().empty()) declarations_.aliases[spec.image_field_key()] = kImageKey;
  if (!spec.label_field_key().empty()) declarations_.aliases[spec.label_field_key()] = kLabelKey;
}

void TableReader::DeclareFields(const v1::Dataset& spec) {
  for (const ImageTable& images : rows_.tables) {
    const std::vector<Table::Column>& columns = images.table.columns();
    std::vector<int>& fields = field_of_column_.emplace_back(columns.size(), 0);
    for (const int column : images.label_columns) fields[column] = -1;
    if (images.label && columns[*images.label].name == kLabelKey) fields[*images.label] = -1;
    for (size_t column = 0; column < columns.size(); ++column) {
      if (fields[column] < 0) continue;
      const std::string key = KeyOfColumn(columns[column].name, spec);
      const auto [known, is_new] = field_by_key_.emplace(key, static_cast<int>(fields_.size()));
      if (is_new) fields_.push_back({key});
      fields[column] = known->second;
      fields_[known->second].kind = Wider(fields_[known->second].kind, columns[column].kind);
    }
  }
}

void TableReader::HashFields(const v1::Dataset& spec) {
  uint64_t& records = manifest_.records_hash;
  for (Field& field : fields_) field.hash = Hash(NameOf(field.kind));
  for (int64_t index = 0; const auto& [table, row] : rows_.places) {
    rows_.tables[table].table.ForEachValue(row, [&](int column, std::string_view text) {
      const int field = field_of_column_[table][column];
      if (field < 0) return;
      fields_[field].hash = Scramble(Scramble(fields_[field].hash + index) + Hash(text));
    });
    if (const auto list = rows_.lists.find(index); list != rows_.lists.end()) {
      records = Scramble(records + index);
      for (size_t i = list->second.first; i < list->second.second; ++i) {
        records = Scramble(Scramble(records) + rows_.classes[i]);
      }
    }
    ++index;
  }
  for (const Field& field : fields_) manifest_.field_hashes[field.key] = field.hash;
  // A teacher's columns are part of the labels.
  for (const std::string& key : TeacherKeys(spec)) {
    if (manifest_.field_hashes.contains(key))
      records = Scramble(records + manifest_.field_hashes[key]);
  }
  uint64_t& files = manifest_.files_hash;
  files = Scramble(files + records);
  for (const Field& field : fields_)
    files = Scramble(Scramble(files + Hash(field.key)) + field.hash);
}

absl::StatusOr<const Record*> TableReader::Read(int64_t index, Wanted wanted,
                                                ReadBuffer& buffer) const {
  auto& record = buffer.Reuse<RowRecord>();
  PlainRecord& fields = record.Reset(*this, rows_.places[index]);
  LADLE_RETURN_IF_ERROR(Fill(index, wanted, buffer, fields));
  if (const auto list = rows_.lists.find(index); list != rows_.lists.end()) {
    fields.AddField(kLabelKey);
    for (size_t i = list->second.first; i < list->second.second; ++i) {
      AddClass(rows_.classes[i], fields);
    }
  }
  return &record;
}

}  // namespace ladle
