#include "core/tools/check/warm_up.h"

#include "absl/synchronization/mutex.h"
#include "core/base/status.h"
#include "core/tools/check/examine.h"

namespace ladle {
namespace {

struct Visit {
  int64_t WarmUpCounts::* outcome = &WarmUpCounts::bad;
  size_t seek_point_bytes = 0;
};

Visit Classify(const ImageLoader& images, const Finding& finding) {
  if (!finding.verdict.ok()) return {};
  using enum SampleImage::Copy;
  if (finding.copy == kStored) return {&WarmUpCounts::copies_built};
  if (finding.copy == kFound) return {&WarmUpCounts::copies_already_kept};
  if (finding.copy == kNotStored) return {&WarmUpCounts::copies_not_stored};
  if (!finding.decoder->can_seek()) return {&WarmUpCounts::without};
  std::string entry;
  const size_t kept = images.seek_store().Load(finding.index, entry).bytes.size();
  if (finding.decoder->new_seek_points().empty()) {
    return {kept > 0 ? &WarmUpCounts::already_kept : &WarmUpCounts::without, kept};
  }
  return {kept > 0 ? &WarmUpCounts::built : &WarmUpCounts::not_stored, kept};
}

}  // namespace

absl::StatusOr<WarmUpCounts> WarmUp(const ImageLoader& images, int threads,
                                    const WarmUpObserver& observer) {
  absl::Mutex mu;
  WarmUpCounts counts;
  LADLE_RETURN_IF_ERROR(
      ExamineRecords(images, Examination::kFillingTheCache, threads, [&](const Finding& finding) {
        const Visit visit = Classify(images, finding);
        const absl::MutexLock lock(mu);
        ++(counts.*visit.outcome);
        counts.seek_point_bytes += visit.seek_point_bytes;
        counts.record_bytes += images.dataset().reader->ExtentOf(finding.index).bytes;
        observer(finding.verdict);
      }));
  return counts;
}

}  // namespace ladle
