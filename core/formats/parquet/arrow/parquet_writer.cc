// Writes a table with libparquet.

#include <arrow/io/interfaces.h>
#include <parquet/column_writer.h>
#include <parquet/file_writer.h>
#include <parquet/schema.h>

#include <array>
#include <utility>
#include <vector>

#include "core/formats/parquet/arrow/chunk_cursor.h"
#include "core/formats/parquet/table_writer.h"

namespace ladle {
namespace {

using parquet::LogicalType;
using parquet::Repetition;
using parquet::schema::GroupNode;
using parquet::schema::NodePtr;
using parquet::schema::PrimitiveNode;

// Before compression.
constexpr size_t kRowGroupBytes = 64 << 20;

// Passes libparquet's bytes on to a sink. It keeps the sink's first error to itself and drops all
// that follows, so that libparquet never has to unwind a half-written page.
class SinkStream final : public arrow::io::OutputStream {
 public:
  explicit SinkStream(TableWriter::Sink sink) : sink_(std::move(sink)) {}

  using OutputStream::Write;
  arrow::Status Write(const void* data, int64_t bytes) override {
    if (status_.ok() && !closed_) {
      status_ = sink_({static_cast<const char*>(data), static_cast<size_t>(bytes)});
    }
    position_ += bytes;
    return arrow::Status::OK();
  }
  arrow::Result<int64_t> Tell() const override { return position_; }
  bool closed() const override { return closed_; }
  arrow::Status Close() override {
    closed_ = true;
    return arrow::Status::OK();
  }

  const absl::Status& status() const { return status_; }

 private:
  const TableWriter::Sink sink_;
  absl::Status status_;
  int64_t position_ = 0;
  bool closed_ = false;
};

NodePtr NodeOf(const TableColumn& column) {
  // In the order of TableColumn::Values.
  constexpr std::array kTypes = {parquet::Type::INT64, parquet::Type::INT32, parquet::Type::FLOAT,
                                 parquet::Type::BYTE_ARRAY};
  const parquet::Type::type type = kTypes.at(column.values.index());
  const bool is_list = column.list_size > 0;
  NodePtr leaf = PrimitiveNode::Make(
      is_list ? "element" : column.name, Repetition::REQUIRED,
      type == parquet::Type::BYTE_ARRAY ? LogicalType::String() : LogicalType::None(), type);
  if (!is_list) return leaf;
  return GroupNode::Make(column.name, Repetition::REQUIRED,
                         {GroupNode::Make("list", Repetition::REPEATED, {leaf})},
                         LogicalType::List());
}

// Returns the bytes of the values.
template <typename Type>
size_t WriteValues(std::span<const typename Type::c_type> values, int list_size,
                   parquet::ColumnWriter& column) {
  // Every list is full, and a repetition level of 0 marks where one starts.
  const std::vector<int16_t> defined(list_size > 0 ? values.size() : 0, 1);
  std::vector<int16_t> repeated = defined;
  for (size_t i = 0; i < repeated.size(); i += list_size) repeated[i] = 0;
  static_cast<parquet::TypedColumnWriter<Type>&>(column).WriteBatch(
      std::ssize(values), defined.data(), repeated.data(), values.data());
  return values.size_bytes();
}

struct ColumnFiller {
  size_t operator()(std::span<const int64_t> values) const {
    return WriteValues<parquet::Int64Type>(values, list_size, column);
  }
  size_t operator()(std::span<const int32_t> values) const {
    return WriteValues<parquet::Int32Type>(values, list_size, column);
  }
  size_t operator()(std::span<const float> values) const {
    return WriteValues<parquet::FloatType>(values, list_size, column);
  }
  size_t operator()(std::span<const std::string_view> texts) const {
    const std::vector<parquet::ByteArray> values(texts.begin(), texts.end());
    size_t bytes = WriteValues<parquet::ByteArrayType>(values, list_size, column);
    for (const std::string_view text : texts) bytes += text.size();
    return bytes;
  }

  parquet::ColumnWriter& column;
  int list_size;
};

class ParquetWriter final : public TableWriter {
 public:
  explicit ParquetWriter(Sink sink) : stream_(std::make_shared<SinkStream>(std::move(sink))) {}
  // Otherwise libparquet's destructor would give an abandoned file a footer.
  ~ParquetWriter() override { std::ignore = stream_->Close(); }

  absl::Status Write(std::span<const TableColumn> columns, size_t rows) override {
    return Caught([&] {
      if (file_ == nullptr) Open(columns);
      if (rows == 0) return stream_->status();
      if (group_ == nullptr || group_bytes_ >= kRowGroupBytes) {
        group_ = file_->AppendBufferedRowGroup();
        group_bytes_ = 0;
      }
      for (int i = 0; const TableColumn& column : columns) {
        group_bytes_ +=
            std::visit(ColumnFiller{*group_->column(i++), column.list_size}, column.values);
      }
      return stream_->status();
    });
  }

  absl::Status Finish() override {
    return Caught([&] {
      file_->Close();
      return stream_->status();
    });
  }

 private:
  void Open(std::span<const TableColumn> columns) {
    parquet::schema::NodeVector nodes;
    for (const TableColumn& column : columns) nodes.push_back(NodeOf(column));
    const auto schema =
        std::static_pointer_cast<GroupNode>(GroupNode::Make("schema", Repetition::REQUIRED, nodes));
    file_ = parquet::ParquetFileWriter::Open(
        stream_, schema,
        parquet::WriterProperties::Builder().compression(parquet::Compression::SNAPPY)->build());
  }

  const std::shared_ptr<SinkStream> stream_;
  std::unique_ptr<parquet::ParquetFileWriter> file_;
  // The file owns it.
  parquet::RowGroupWriter* group_ = nullptr;
  size_t group_bytes_ = 0;
};

class ArrowWriters final : public ParquetWriters {
 public:
  std::unique_ptr<TableWriter> Make(TableWriter::Sink sink) override {
    return std::make_unique<ParquetWriter>(std::move(sink));
  }
};

}  // namespace
}  // namespace ladle

ladle::ParquetWriters* LadleParquetWriters() {
  static auto* const writers = new ladle::ArrowWriters;
  return writers;
}
