// The module's entry, and what a footer says of the columns.

#include <arrow/util/compression.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/schema.h>

#include <algorithm>
#include <vector>

#include "absl/strings/str_join.h"
#include "core/formats/parquet/arrow/chunk_cursor.h"

namespace ladle {
namespace {

using parquet::schema::GroupNode;
using parquet::schema::Node;

const GroupNode& ParentOf(const Node& node) {
  return static_cast<const GroupNode&>(*node.parent());
}

bool IsRepeatedIn(const Node& node, bool (parquet::LogicalType::*is_kind)() const) {
  return node.is_repeated() && node.parent() != nullptr &&
         (*node.parent()->logical_type().*is_kind)();
}

// Parquet spells a list `a` as a.list.element, and a map as a.key_value.key and a.key_value.value.
bool IsMerelySpelling(const Node& node) {
  using parquet::LogicalType;
  const GroupNode& parent = ParentOf(node);
  return IsRepeatedIn(node, &LogicalType::is_list) || IsRepeatedIn(node, &LogicalType::is_map) ||
         (IsRepeatedIn(parent, &LogicalType::is_list) && parent.field_count() == 1);
}

ParquetColumn Describe(const parquet::ColumnDescriptor& leaf) {
  const Node& node = *leaf.schema_node();
  const GroupNode& parent = ParentOf(node);
  const parquet::LogicalType& meaning = *leaf.logical_type();
  ParquetColumn column;
  ParquetColumn::Traits& traits = column.traits;
  traits.kind = KindOf(leaf);
  traits.is_list = leaf.max_repetition_level() > 0;
  traits.is_binary = traits.kind == Record::Kind::kBytes && meaning.is_none();
  traits.is_file = traits.is_binary && node.name() == "bytes" && parent.parent() != nullptr &&
                   parent.FieldIndex("path") >= 0;
  traits.is_narrow = leaf.physical_type() == parquet::Type::FLOAT || meaning.is_float16();
  column.lies_in_pages = leaf.physical_type() == parquet::Type::BYTE_ARRAY && !traits.is_list;

  std::vector<std::string_view> names;
  for (const Node* at = traits.is_file ? &parent : &node; at->parent() != nullptr;
       at = at->parent()) {
    if (!IsMerelySpelling(*at)) names.push_back(at->name());
  }
  column.key = absl::StrJoin(names.rbegin(), names.rend(), "/");
  return column;
}

class Footer final : public ParquetFooter {
 public:
  explicit Footer(std::string_view bytes) {
    uint32_t length = bytes.size();
    metadata_ = parquet::FileMetaData::Make(bytes.data(), &length);
    for (int i = 0; i < metadata_->num_columns(); ++i) {
      columns.push_back(Describe(*metadata_->schema()->Column(i)));
    }
    for (int i = 0; i < metadata_->num_row_groups(); ++i) AddGroup(*metadata_->RowGroup(i));
    if (const auto& pairs = metadata_->key_value_metadata()) {
      hugging_face = pairs->Get("huggingface").ValueOr("");
    }
  }

  absl::StatusOr<std::unique_ptr<ColumnCursor>> Open(const File& file, int group, int column,
                                                     ColumnSink& sink) const override {
    return Caught([&]() -> absl::StatusOr<std::unique_ptr<ColumnCursor>> {
      return OpenChunk(file, *metadata_, group, column, sink);
    });
  }

 private:
  void AddGroup(const parquet::RowGroupMetaData& group) {
    group_rows.push_back(group.num_rows());
    chunks.emplace_back();
    for (int i = 0; ParquetColumn& column : columns) {
      const auto chunk = group.ColumnChunk(i++);
      chunks.back().emplace_back(OffsetOf(*chunk), chunk->total_compressed_size(),
                                 chunk->total_uncompressed_size());
      column.bytes += chunk->total_uncompressed_size();
      if (chunk->compression() != parquet::Compression::UNCOMPRESSED) {
        column.is_compressed = true;
        column.has_whole_pages |= chunk->compression() != parquet::Compression::SNAPPY;
      }
      // This encoding leaves out the start that a value shares with the one before.
      column.lies_in_pages &=
          std::ranges::count(chunk->encodings(), parquet::Encoding::DELTA_BYTE_ARRAY) == 0;
    }
  }

  std::shared_ptr<parquet::FileMetaData> metadata_;
};

class ArrowLibrary final : public ParquetLibrary {
 public:
  absl::StatusOr<std::unique_ptr<ParquetFooter>> Parse(std::string_view footer) override {
    return Caught([&]() -> absl::StatusOr<std::unique_ptr<ParquetFooter>> {
      return std::make_unique<Footer>(footer);
    });
  }

  absl::Status Decompress(int codec, std::string_view stored, absl::Span<char> content) override {
    return Caught([&] {
      const arrow::Result<int64_t> count =
          parquet::GetCodec(static_cast<parquet::Compression::type>(codec))
              ->Decompress(std::ssize(stored), reinterpret_cast<const uint8_t*>(stored.data()),
                           std::ssize(content), reinterpret_cast<uint8_t*>(content.data()));
      if (count.ok() && *count == std::ssize(content)) return absl::OkStatus();
      return absl::DataLossError("the page does not decompress");
    });
  }
};

}  // namespace
}  // namespace ladle

ladle::ParquetLibrary* LadleParquetLibrary() {
  static auto* const library = new ladle::ArrowLibrary;
  return library;
}
