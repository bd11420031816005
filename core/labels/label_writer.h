#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/labels/version_store.h"

namespace ladle {

struct LabelWriterOptions {
  std::string version;
  int rank = 0;
  int world_size = 1;
  // 0 to take it from the first dense rows.
  int num_classes = 0;
  // What top-k pairs take if `num_classes` is 0, since they do not show how many there are.
  int named_classes = 0;
  // Of the pipelines that read the dataset. taught_classes.h says when it counts.
  v1::ClassNumbering numbering = {};
  // 0 to keep all that is given.
  int top_k = 0;
  // The draft_id() of a writer whose connection broke, and that this one takes over from.
  std::string draft_id = {};
  // Passes over records that have a row already, rather than refusing those that differ.
  bool keep_first = false;
  // See LabelFileHeader.
  bool imported = false;
  // Those of the scoring source, if it has fixed augmentations.
  int num_augmentations = 0;
  v1::AugmentationRecipe recipe = {};
  // A published version that supplies the records which get no row. With one, no row is needed.
  std::string base = {};
};

// Predictions for some records, a row after another.
struct PredictionRows {
  // -1 for padding.
  std::span<const int64_t> index;
  std::span<const float> probabilities;
  // Empty if the probabilities are dense.
  std::span<const int64_t> classes;
  // If the pairs are the top of dense rows, the length of those.
  int cut_from = 0;
  // One for each row if the writer has `num_augmentations`, and otherwise empty.
  std::span<const int32_t> augmentation = {};
  // In place of probabilities.
  std::string_view embeddings = {};
  v1::DataType embedding_dtype = v1::DATA_TYPE_UNSPECIFIED;
};

// One rank's part of a label version. Once the version is published, it only accepts what that
// already says. Not thread-safe.
class LabelWriter {
 public:
  static absl::StatusOr<LabelWriter> Open(std::shared_ptr<VersionStore> store,
                                          LabelWriterOptions options);

  const std::string& draft_id() const { return seat_.id; }

  // Takes all the rows, or refuses them all. They may be only in memory until Flush().
  absl::Status Add(const PredictionRows& rows);
  // The same for boxes or masks. `row_at` gets a place in `index`, and is not asked about padding.
  // It must give the same bytes for the same prediction, since rows that come twice are compared.
  using OpaqueRows = absl::FunctionRef<absl::StatusOr<OpaqueRow>(size_t i, int num_classes)>;
  absl::Status AddOpaque(v1::LabelKind kind, std::span<const int64_t> index, OpaqueRows row_at);
  // Once this succeeds, all that was added will be in the version.
  absl::Status Flush();
  bool AllIsStored() const { return draft_ == nullptr || draft_->HasStored(seat_); }
  // Flushes, and publishes the version if this was the last rank.
  absl::StatusOr<v1::LabelVersionInfo> Close();

 private:
  LabelWriter(std::shared_ptr<VersionStore> store, LabelWriterOptions options)
      : store_(std::move(store)),
        options_(std::move(options)),
        seat_{options_.draft_id, options_.rank, options_.world_size, options_.keep_first} {}

  absl::Status Join();
  absl::Status AddRows(const PredictionRows& rows);
  absl::StatusOr<RowFormat> VariableFormat(v1::LabelKind kind) const;
  // `append` adds the row for a place in `index`, as Piece::Make() takes it.
  absl::Status AddEach(const RowFormat& format, std::span<const int64_t> index,
                       absl::FunctionRef<absl::Status(size_t i, std::string& rows)> append);
  absl::Status CheckLastAddedIsPublished();
  absl::Status CloseDraft();
  absl::StatusOr<RowFormat> FormatFor(size_t width, bool dense) const;
  // These fail unless the arrays have the sizes that the format needs.
  absl::StatusOr<RowFormat> FormatOf(const PredictionRows& rows) const;
  absl::StatusOr<RowFormat> FormatOfProbabilities(const PredictionRows& rows) const;
  absl::StatusOr<RowFormat> FormatOfEmbeddings(const PredictionRows& rows) const;
  // `was_accepted` says that the draft took the piece.
  absl::Status CompareWithPublished(const RowFormat& format, const Piece& piece, bool was_accepted);
  // Another server removes the draft when it publishes, which makes any work on it fail.
  absl::Status UnlessPublished(const absl::Status& status);
  absl::Status Located(const absl::Status& status) const;

  std::shared_ptr<VersionStore> store_;
  LabelWriterOptions options_;
  Draft::Seat seat_;
  // Null without one.
  std::shared_ptr<const LabelVersion> base_;
  // Null once the version is known to be published.
  std::shared_ptr<Draft> draft_;
  // To tell at the end whether what was published is this writer's version at all.
  std::optional<std::pair<RowFormat, Piece>> last_added_;
  std::shared_ptr<const LabelVersion> published_;
};

}  // namespace ladle
