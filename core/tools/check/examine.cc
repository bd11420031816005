#include "core/tools/check/examine.h"

#include "core/base/parallel.h"
#include "core/base/status.h"
#include "core/storage/cache/read_plan.h"

namespace ladle {
namespace {

// Far enough to hide the disk, near enough to stay in the page cache.
constexpr int kRecordsInAPlan = 128;

absl::Status FillCache(const ImageLoader& images, int64_t index,
                       absl::FunctionRef<void(const Finding&)> observer) {
  thread_local SampleImage image;
  LADLE_ASSIGN_OR_RETURN(const Record* record, image.FillCache(images, index));
  observer({.index = index,
            .record = record,
            .size = image.stored_size(),
            .decoder = &image.decoder(),
            .copy = image.copy()});
  return absl::OkStatus();
}

absl::Status Examine(const ImageLoader& images, Examination examination, int64_t index,
                     absl::FunctionRef<void(const Finding&)> observer) {
  if (examination == Examination::kFillingTheCache) return FillCache(images, index, observer);
  thread_local Decoder decoder;
  thread_local ReadBuffer buffer;
  LADLE_ASSIGN_OR_RETURN(const Record* record,
                         images.dataset().reader->Read(index, Wanted::kAllFields, buffer));
  LADLE_ASSIGN_OR_RETURN(const Size size, images.Open(*record, decoder));
  // Any region has the whole image checked.
  LADLE_RETURN_IF_ERROR(decoder.Decode({0, 0, {1, 1}}, /*known_sound=*/false).status());
  observer({.index = index, .record = record, .size = size, .decoder = &decoder});
  return absl::OkStatus();
}

}  // namespace

absl::Status ExamineRecords(const ImageLoader& images, Examination examination, int threads,
                            absl::FunctionRef<void(const Finding&)> observer) {
  const Dataset& dataset = images.dataset();
  const int64_t end = dataset.num_records();
  const Wanted wanted =
      examination == Examination::kFromScratch ? Wanted::kAllFields : Wanted::kAllButImage;
  Lookahead ahead(end, kRecordsInAPlan, [&](int64_t index) { images.Prefetch(index, wanted); });
  return InParallel(end, threads, [&](int64_t index) {
    const ReadScope scope = ahead.For(index);
    absl::Status status = Guarded([&] { return Examine(images, examination, index, observer); });
    if (status.ok()) return status;
    status = At(dataset.reader->Place(index), status);
    if (!IsBadRecord(status)) return status;
    observer({.index = index, .verdict = status});
    return absl::OkStatus();
  });
}

}  // namespace ladle
