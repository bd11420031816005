#include "core/labels/label_writer.h"

#include "absl/log/log.h"
#include "core/base/status.h"
#include "core/config/checks.h"
#include "core/labels/augmented_outputs.h"
#include "core/labels/taught_classes.h"

namespace ladle {
namespace {

absl::StatusOr<Prediction> CheckedRow(const PredictionRows& rows, size_t i,
                                      const RowFormat& format) {
  if (format.num_augmentations > 0) {
    LADLE_RETURN_IF_ERROR(
        CheckRange("augmentation", rows.augmentation[i], {0, format.num_augmentations - 1.0}));
  }
  if (format.embedding_size > 0) {
    const size_t bytes = rows.embeddings.size() / rows.index.size();
    const std::string_view embedding = rows.embeddings.substr(i * bytes, bytes);
    LADLE_RETURN_IF_ERROR(CheckEmbedding(embedding, format.embedding_dtype));
    return Prediction{{}, {}, std::string(embedding)};
  }
  const size_t width = rows.probabilities.size() / rows.index.size();
  return Prediction::Checked(
      rows.classes.empty() ? rows.classes : rows.classes.subspan(i * width, width),
      rows.probabilities.subspan(i * width, width), format.num_classes);
}

// As a piece would have it.
absl::Status AppendPublished(const LabelVersion& version, int64_t record, int augmentation,
                             std::string& rows) {
  const RowFormat& format = version.format();
  if (format.is_variable()) {
    LADLE_ASSIGN_OR_RETURN(std::string bytes, version.ReadOpaque(record));
    Piece::AppendRow(format, {version.top_labels()[record], std::move(bytes)}, rows);
    return absl::OkStatus();
  }
  LADLE_ASSIGN_OR_RETURN(const Prediction prediction,
                         format.num_augmentations > 0 ? ReadOutput(version, record, augmentation)
                                                      : version.Read(record));
  Piece::AppendRow(format, prediction, augmentation, rows);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<LabelWriter> LabelWriter::Open(std::shared_ptr<VersionStore> store,
                                              LabelWriterOptions options) {
  LADLE_RETURN_IF_ERROR(CheckVersionName(options.version));
  LADLE_RETURN_IF_ERROR(CheckRange("world_size", options.world_size, {1, Draft::kMaxWorldSize}));
  LADLE_RETURN_IF_ERROR(CheckRange("rank", options.rank, {0, options.world_size - 1.0}));
  LADLE_RETURN_IF_ERROR(CheckRange("num_classes", options.num_classes, {0, kMaxClasses}));
  LADLE_RETURN_IF_ERROR(CheckRange("top_k", options.top_k, {0, kMaxClasses}));
  LADLE_RETURN_IF_ERROR(CheckRange("the bytes that describe the scoring source's transforms",
                                   options.recipe.ByteSizeLong(), {0, kMaxRecipeBytes}));
  LabelWriter writer(std::move(store), std::move(options));
  const std::string& base = writer.options_.base;
  if (!base.empty()) {
    LADLE_ASSIGN_OR_RETURN(writer.base_, At("base", writer.store_->OpenAsBase(base)));
  }
  LADLE_RETURN_IF_ERROR(writer.Located(writer.UnlessPublished(writer.Join())));
  LADLE_RETURN_IF_ERROR(writer.Located(writer.store_->SettleBase(writer.options_.version, base)));
  return writer;
}

absl::Status LabelWriter::Located(const absl::Status& status) const {
  return At("label version " + Quoted(options_.version), status);
}

absl::Status LabelWriter::UnlessPublished(const absl::Status& status) {
  if (status.ok() || !store_->IsPublished(options_.version).value_or(false)) return status;
  draft_ = nullptr;
  return absl::OkStatus();
}

absl::Status LabelWriter::Join() {
  LADLE_ASSIGN_OR_RETURN(const bool published, store_->IsPublished(options_.version));
  if (published) return absl::OkStatus();
  draft_ = store_->DraftOf(options_.version);
  const LabeledData& data = store_->data();
  v1::ClassNumbering taught = NumberingToRemember(data, options_.numbering);
  // It has the classes of its base, even if the pool has by now just as many subfolders.
  if (base_ != nullptr && base_->HasOtherClassesThan(data) &&
      HasLearntOwnClasses(data, taught, /*num_classes=*/0) && MayHaveFoldersOfAnyKind(data)) {
    taught.Clear();
  }
  LADLE_RETURN_IF_ERROR(draft_->Join(seat_, taught, options_.recipe));
  // It may have been published meanwhile, and then the draft that was joined is a new, idle one.
  LADLE_ASSIGN_OR_RETURN(const bool overtaken, store_->IsPublished(options_.version));
  if (overtaken) draft_ = nullptr;
  return absl::OkStatus();
}

absl::StatusOr<RowFormat> LabelWriter::FormatFor(size_t width, bool dense) const {
  int num_classes = options_.num_classes;
  if (num_classes == 0) {
    num_classes = std::min<size_t>(dense ? width : options_.named_classes, kMaxClasses);
  }
  if (num_classes == 0) return Invalid("top-k pairs need num_classes to be given");
  if (dense && width != num_classes) {
    return Invalid("each row has ", width, " probabilities, but num_classes is ", num_classes,
                   "; for the top classes alone, give those too");
  }
  return RowFormat{num_classes,
                   options_.top_k > 0 || dense ? options_.top_k : static_cast<int>(width)};
}

absl::StatusOr<RowFormat> LabelWriter::FormatOfProbabilities(const PredictionRows& rows) const {
  const size_t width = rows.index.empty() ? 0 : rows.probabilities.size() / rows.index.size();
  const bool dense = rows.classes.empty();
  if (width == 0 || width * rows.index.size() != rows.probabilities.size() ||
      (!dense && rows.classes.size() != rows.probabilities.size())) {
    return Invalid(rows.probabilities.size(), " probabilities and ", rows.classes.size(),
                   " classes do not make ", rows.index.size(), " rows");
  }
  if (options_.top_k > width) {
    return Invalid("top_k is ", options_.top_k, ", but each row has ", width, " probabilities");
  }
  const bool is_cut = rows.cut_from > 0 && options_.top_k > 0;
  return FormatFor(is_cut ? rows.cut_from : width, dense || is_cut);
}

absl::StatusOr<RowFormat> LabelWriter::FormatOfEmbeddings(const PredictionRows& rows) const {
  if (options_.num_augmentations == 0) {
    return Invalid("embeddings are stored for fixed augmentations, so write them through a loader ",
                   "whose source has num_augmentations, which may be 1");
  }
  if (!rows.probabilities.empty() || !rows.classes.empty() || options_.top_k > 0) {
    return Invalid("a version holds either embeddings or probabilities, and top_k is for those");
  }
  RowFormat format = {.num_classes = 1,
                      .top_k = 1,
                      .num_augmentations = 1,
                      .embedding_size = 1,
                      .embedding_dtype = rows.embedding_dtype};
  if (!format.IsPossible()) return Invalid("embedding_dtype must be float32, float16 or bfloat16");
  const size_t column_bytes = rows.index.size() * (format.output_bytes() - kOutputChecksumBytes);
  if (column_bytes == 0 || rows.embeddings.size() % column_bytes != 0) {
    return Invalid(rows.embeddings.size(), " bytes of embeddings do not make ", rows.index.size(),
                   " rows");
  }
  const size_t size = rows.embeddings.size() / column_bytes;
  LADLE_RETURN_IF_ERROR(CheckRange("the size of an embedding", size, {1, kMaxEmbeddingSize}));
  format.embedding_size = static_cast<int>(size);
  return format;
}

absl::StatusOr<RowFormat> LabelWriter::FormatOf(const PredictionRows& rows) const {
  LADLE_ASSIGN_OR_RETURN(RowFormat format, rows.embeddings.empty() ? FormatOfProbabilities(rows)
                                                                   : FormatOfEmbeddings(rows));
  format.num_augmentations = options_.num_augmentations;
  if (format.num_augmentations == 0) {
    if (rows.augmentation.empty()) return format;
    return Invalid("rows have an `augmentation` only if the writer comes from a loader whose ",
                   "source has num_augmentations");
  }
  if (rows.augmentation.size() != rows.index.size()) {
    return Invalid(
        "the scoring source has num_augmentations, so each row needs its `augmentation`");
  }
  if (format.IsPossible()) return format;
  return Invalid("a record cannot hold ", format.ToText(), "; keep fewer classes with top_k, or ",
                 "lower num_augmentations");
}

absl::Status LabelWriter::Add(const PredictionRows& rows) { return Located(AddRows(rows)); }

absl::Status LabelWriter::AddRows(const PredictionRows& rows) {
  if (rows.index.empty() && rows.probabilities.empty() && rows.embeddings.empty()) {
    return absl::OkStatus();
  }
  LADLE_ASSIGN_OR_RETURN(const RowFormat format, FormatOf(rows));
  return AddEach(format, rows.index, [&](size_t i, std::string& encoded) {
    LADLE_ASSIGN_OR_RETURN(const Prediction prediction, CheckedRow(rows, i, format));
    Piece::AppendRow(format, prediction, rows.augmentation.empty() ? 0 : rows.augmentation[i],
                     encoded);
    return absl::OkStatus();
  });
}

absl::StatusOr<RowFormat> LabelWriter::VariableFormat(v1::LabelKind kind) const {
  if (options_.top_k > 0) return Invalid("top_k is for probabilities, not for ", NameOf(kind));
  if (options_.num_augmentations > 0) {
    return Invalid(NameOf(kind), " are kept for the whole image and follow any crop, so score ",
                   "with a source that has no num_augmentations");
  }
  const int num_classes = options_.num_classes > 0 ? options_.num_classes : options_.named_classes;
  if (num_classes > 0) return RowFormat{.num_classes = num_classes, .kind = kind};
  return Invalid(NameOf(kind), " need num_classes, in write_labels() or in the scoring pipeline");
}

absl::Status LabelWriter::AddOpaque(v1::LabelKind kind, std::span<const int64_t> index,
                                    OpaqueRows row_at) {
  const absl::StatusOr<RowFormat> format = VariableFormat(kind);
  if (!format.ok()) return Located(format.status());
  return Located(AddEach(*format, index, [&](size_t i, std::string& encoded) {
    LADLE_ASSIGN_OR_RETURN(const OpaqueRow row, row_at(i, format->num_classes));
    LADLE_RETURN_IF_ERROR(CheckRange("the class", row.top.label, {0, format->num_classes - 1.0}));
    LADLE_RETURN_IF_ERROR(CheckProbability(row.top.confidence));
    LADLE_RETURN_IF_ERROR(
        CheckRange("the bytes of its row", row.bytes.size(), {0, kMaxOpaqueRowBytes}));
    Piece::AppendRow(*format, row, encoded);
    return absl::OkStatus();
  }));
}

absl::Status LabelWriter::AddEach(
    const RowFormat& format, std::span<const int64_t> index,
    absl::FunctionRef<absl::Status(size_t i, std::string& rows)> append) {
  if (base_ != nullptr) LADLE_RETURN_IF_ERROR(base_->CheckCanBeBaseOf(format, options_.recipe));
  std::vector<uint32_t> records;
  std::string encoded;
  for (size_t i = 0; i < index.size(); ++i) {
    const int64_t record = index[i];
    if (record == -1) continue;
    if (record < 0 || record >= store_->data().num_records) {
      return Invalid("index ", record, " is unknown: the dataset has records 0 to ",
                     store_->data().num_records - 1);
    }
    if (const absl::Status added = append(i, encoded); !added.ok()) {
      return At(absl::StrCat("index ", record), added);
    }
    records.push_back(record);
  }
  if (records.empty()) return absl::OkStatus();
  LADLE_ASSIGN_OR_RETURN(Piece piece, Piece::Make(records, encoded, format));
  if (draft_ != nullptr) {
    LADLE_RETURN_IF_ERROR(UnlessPublished(draft_->Add(seat_, format, piece)));
  }
  if (draft_ == nullptr) return CompareWithPublished(format, piece, /*was_accepted=*/false);
  last_added_.emplace(format, std::move(piece));
  return absl::OkStatus();
}

absl::Status LabelWriter::CompareWithPublished(const RowFormat& format, const Piece& piece,
                                               bool was_accepted) {
  if (published_ == nullptr) {
    LADLE_ASSIGN_OR_RETURN(published_, store_->Open(options_.version));
  }
  if (const absl::Status same = CheckSameRecipe(published_->recipe(), options_.recipe);
      !same.ok()) {
    return Invalid("it is published for other crops: ", same.message(), "; choose a new name");
  }
  for (size_t i = 0; i < piece.size(); ++i) {
    const int64_t record = piece.record(i);
    // A correction in its base hides the teacher's row.
    if (published_->corrections().contains(record) && published_->HasRow(record)) continue;
    const bool has_label = published_->HasRow(record);
    // The draft kept the first output of each further augmentation without comparing, and left out
    // the records that lacked any.
    if (was_accepted && format.num_augmentations > 0 && (piece.augmentation(i) > 0 || !has_label)) {
      continue;
    }
    std::string stored;
    if (format == published_->format() && has_label) {
      LADLE_RETURN_IF_ERROR(AppendPublished(*published_, record, piece.augmentation(i), stored));
    }
    if (stored.empty() || (stored != piece.row(i) && !options_.keep_first)) {
      return Invalid("it is published and cannot change, but index ", piece.record(i),
                     " conflicts with it; choose a new name, or delete it first");
    }
  }
  return absl::OkStatus();
}

absl::Status LabelWriter::CheckLastAddedIsPublished() {
  if (!last_added_) return absl::OkStatus();
  return Located(
      CompareWithPublished(last_added_->first, last_added_->second, /*was_accepted=*/true));
}

absl::Status LabelWriter::Flush() {
  if (draft_ != nullptr) LADLE_RETURN_IF_ERROR(Located(UnlessPublished(draft_->Flush(seat_))));
  return draft_ == nullptr ? CheckLastAddedIsPublished() : absl::OkStatus();
}

absl::Status LabelWriter::CloseDraft() {
  LADLE_RETURN_IF_ERROR(draft_->Flush(seat_));
  LADLE_ASSIGN_OR_RETURN(const std::vector<int> open,
                         draft_->Close(seat_, /*may_be_empty=*/base_ != nullptr));
  if (!open.empty()) return absl::OkStatus();
  LADLE_RETURN_IF_ERROR(store_->Publish(options_.version, *draft_, options_.imported));
  draft_ = nullptr;
  last_added_.reset();
  return absl::OkStatus();
}

absl::StatusOr<v1::LabelVersionInfo> LabelWriter::Close() {
  if (draft_ != nullptr) LADLE_RETURN_IF_ERROR(Located(UnlessPublished(CloseDraft())));
  v1::LabelVersionInfo info = store_->Describe(options_.version);
  if (!info.published()) return info;
  if (!info.error().empty()) return Located(absl::FailedPreconditionError(info.error()));
  LADLE_RETURN_IF_ERROR(CheckLastAddedIsPublished());
  LOG(INFO) << "label version " << Quoted(options_.version)
            << " is published: " << info.num_scored() << " of " << info.num_records()
            << " records scored";
  // What cannot be removed now only takes room until the version is deleted.
  store_->RemoveDraft(options_.version).IgnoreError();
  return info;
}

}  // namespace ladle
