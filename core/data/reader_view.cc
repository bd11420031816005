#include "core/data/reader_view.h"

#include "core/base/random.h"

namespace ladle {

ReaderView::ReaderView(std::shared_ptr<const Reader> whole, std::vector<uint32_t> records,
                       Manifest manifest)
    : whole_(std::move(whole)),
      records_(std::move(records)),
      places_(whole_->manifest().num_records) {
  for (uint32_t place = 0; const uint32_t record : records_) places_[record] = ++place;
  manifest_ = std::move(manifest);
  manifest_.containers = whole_->manifest().containers;
  manifest_.files_hash = Scramble(whole_->manifest().files_hash + manifest_.records_hash);
  declarations_ = whole_->declarations();
}

std::vector<RecordRun> ReaderView::RunsInWhole(std::span<const RecordRun> runs) const {
  std::vector<bool> is_wanted(places_.size());
  for (const RecordRun& run : runs) {
    for (int64_t index = run.first; index < run.end(); ++index) is_wanted[records_[index]] = true;
  }
  std::vector<RecordRun> in_whole;
  for (int64_t index = 0; index < std::ssize(is_wanted); ++index) {
    if (!is_wanted[index]) continue;
    if (in_whole.empty() || in_whole.back().end() != index) in_whole.push_back({index, 0});
    ++in_whole.back().count;
  }
  return in_whole;
}

}  // namespace ladle
