#include "core/labels/view_identities.h"

#include "core/base/status.h"
#include "core/data/reader_view.h"

namespace ladle {
namespace {

class ViewIdentities final : public RecordIdentities {
 public:
  ViewIdentities(std::shared_ptr<const Dataset> dataset,
                 std::shared_ptr<const RecordIdentities> whole, std::vector<ShardMark> shards)
      : dataset_(std::move(dataset)), whole_(std::move(whole)), shards_(std::move(shards)) {}

  int64_t num_records() const override { return dataset_->num_records(); }
  DigestKind native_kind() const override { return whole_->native_kind(); }
  std::vector<ShardMark> shards() const override { return shards_; }

  absl::Status Visit(DigestKind kind, std::span<const RecordRun> runs,
                     Visitor visit) const override {
    if (runs.empty()) return absl::OkStatus();
    const ReaderView& view = *ReaderView::Of(*dataset_->reader);
    // The whole may have the records in another order.
    const int64_t first = runs.front().first;
    std::vector<Identity> identities(runs.back().end() - first);
    LADLE_RETURN_IF_ERROR(
        whole_->Visit(kind, view.RunsInWhole(runs), [&](int64_t record, const Identity& identity) {
          identities[view.IndexInView(record) - first] = identity;
        }));
    for (const RecordRun& run : runs) {
      for (int64_t index = run.first; index < run.end(); ++index) {
        visit(index, identities[index - first]);
      }
    }
    return absl::OkStatus();
  }

 private:
  const std::shared_ptr<const Dataset> dataset_;
  const std::shared_ptr<const RecordIdentities> whole_;
  const std::vector<ShardMark> shards_;
};

}  // namespace

std::shared_ptr<const RecordIdentities> IdentitiesOfView(
    std::shared_ptr<const Dataset> dataset, std::shared_ptr<const RecordIdentities> whole,
    std::vector<ShardMark> shards) {
  return std::make_shared<ViewIdentities>(std::move(dataset), std::move(whole), std::move(shards));
}

}  // namespace ladle
