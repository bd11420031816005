#include "core/tools/review/export.h"

#include <deque>

#include "absl/strings/match.h"
#include "core/base/status.h"
#include "core/storage/module.h"
#include "core/tools/review/csv_writer.h"

namespace ladle {
namespace {

absl::StatusOr<std::unique_ptr<TableWriter>> MakeWriter(const ExportFile& file,
                                                        TableWriter::Sink sink) {
  if (file.is_csv()) return MakeCsvWriter(std::move(sink));
  LADLE_ASSIGN_OR_RETURN(ParquetWriters* const writers,
                         LoadModule<ParquetWriters>("parquet", "LadleParquetWriters"));
  return writers->Make(std::move(sink));
}

// The columns of one piece, which must outlive it.
class PieceTable {
 public:
  PieceTable(const LabelPiece& piece, const LabelRows::Columns& has,
             std::span<const std::string> class_names, const TopLabels* older, bool is_for_people)
      : class_names_(class_names) {
    Add("index", piece.index);
    if (has.key) Add("key", texts_.emplace_back(piece.key.begin(), piece.key.end()));
    if (has.augmentation) Add("augmentation", piece.augmentation);
    if (older != nullptr) {
      for (const int64_t record : piece.index) {
        AppendLabel((*older)[record], old_label_, old_confidence_);
      }
      AddLabels("old_", old_label_, old_confidence_);
    }
    if (has.label) AddLabels("", piece.label, piece.confidence);
    if (has.box) Add("box", piece.box, 4);
    if (has.label && has.key && is_for_people) {
      Add("correction", texts_.emplace_back(piece.index.size()));
    }
    if (has.classes) Add("classes", piece.classes, has.output_size);
    if (has.probabilities) Add("probabilities", piece.probabilities, has.output_size);
    if (has.embedding) Add("embedding", piece.embedding, has.output_size);
  }

  const std::vector<TableColumn>& columns() const { return columns_; }

 private:
  template <typename T>
  void Add(std::string name, const std::vector<T>& values, int list_size = 0) {
    columns_.push_back({std::move(name), std::span<const T>(values), list_size});
  }

  void AddLabels(const std::string& prefix, const std::vector<int32_t>& labels,
                 const std::vector<float>& confidences) {
    Add(prefix + "label", labels);
    if (!class_names_.empty()) {
      std::vector<std::string_view>& names = texts_.emplace_back(labels.size());
      for (size_t i = 0; i < labels.size(); ++i) {
        if (labels[i] >= 0 && labels[i] < std::ssize(class_names_)) {
          names[i] = class_names_[labels[i]];
        }
      }
      Add(prefix + "class_name", names);
    }
    Add(prefix + "confidence", confidences);
  }

  const std::span<const std::string> class_names_;
  std::deque<std::vector<std::string_view>> texts_;
  std::vector<int32_t> old_label_;
  std::vector<float> old_confidence_;
  std::vector<TableColumn> columns_;
};

}  // namespace

bool ExportFile::is_csv() const { return absl::EndsWithIgnoreCase(path, ".csv"); }

bool ExportFile::is_table() const { return is_csv() || absl::EndsWithIgnoreCase(path, ".parquet"); }

bool ExportFile::is_coco() const { return absl::EndsWithIgnoreCase(path, ".json"); }

absl::Status ExportFile::Check() const {
  if (!is_table() && !is_coco()) {
    return Invalid(path, ": the name must end in .csv or .parquet, or for boxes in .json");
  }
  const FileSystem& files = FileSystem::Of(path);
  if (files.IsFolder(path)) return Invalid(path, " is a folder");
  if (overwrite || !files.Exists(path)) return absl::OkStatus();
  return absl::AlreadyExistsError(path + " exists; give another name, or --overwrite");
}

absl::Status ExportFile::Create(FileSystem::Writer write) const {
  LADLE_RETURN_IF_ERROR(Check());
  const FileSystem& files = FileSystem::Of(path);
  if (overwrite) LADLE_RETURN_IF_ERROR(files.Remove(path));
  return files.Create(path, write);
}

absl::StatusOr<int64_t> ExportLabels(LabelRows& rows, std::span<const std::string> class_names,
                                     const TopLabels* older, const ExportFile& file) {
  int64_t count = 0;
  LADLE_RETURN_IF_ERROR(file.Create([&](FileSystem::Append append) -> absl::Status {
    LADLE_ASSIGN_OR_RETURN(const std::unique_ptr<TableWriter> writer, MakeWriter(file, append));
    // The last piece is empty, which gives a table without rows its columns.
    for (bool is_last = false; !is_last;) {
      LADLE_ASSIGN_OR_RETURN(const LabelPiece piece, rows.Next());
      const PieceTable table(piece, rows.columns(), class_names, older, file.is_csv());
      LADLE_RETURN_IF_ERROR(writer->Write(table.columns(), piece.index.size()));
      count += std::ssize(piece.index);
      is_last = piece.index.empty();
    }
    return writer->Finish();
  }));
  return count;
}

}  // namespace ladle
