#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/data/reader.h"
#include "core/data/record_scan.h"

namespace ladle {

// Some of another reader's records, under other numbers. Thread-safe.
class ReaderView final : public Reader {
 public:
  // Null if the reader is of another kind.
  static const ReaderView* Of(const Reader& reader) {
    return dynamic_cast<const ReaderView*>(&reader);
  }

  // Record i is `records[i]` of `whole`, and none may come twice. The containers and `files_hash`
  // of `manifest` are filled in here.
  ReaderView(std::shared_ptr<const Reader> whole, std::vector<uint32_t> records, Manifest manifest);

  const Reader& whole() const { return *whole_; }
  // Where the records of `runs` lie in the whole, rising.
  std::vector<RecordRun> RunsInWhole(std::span<const RecordRun> runs) const;
  // -1 for a record that the view leaves out.
  int64_t IndexInView(int64_t index_in_whole) const { return int64_t{places_[index_in_whole]} - 1; }

  // `values` has one for each record of the whole. The result has one for each of the view.
  template <typename T>
  std::vector<T> Pick(const std::vector<T>& values) const {
    std::vector<T> picked;
    picked.reserve(records_.size());
    for (const uint32_t record : records_) picked.push_back(values[record]);
    return picked;
  }

  absl::StatusOr<const Record*> Read(int64_t index, Wanted wanted,
                                     ReadBuffer& buffer) const override {
    return whole_->Read(records_[index], wanted, buffer);
  }
  void Prefetch(int64_t index) const override { whole_->Prefetch(records_[index]); }
  Extent ExtentOf(int64_t index) const override { return whole_->ExtentOf(records_[index]); }
  Location Locate(int64_t index) const override { return whole_->Locate(records_[index]); }
  std::string Place(int64_t index) const override { return whole_->Place(records_[index]); }

 private:
  const std::shared_ptr<const Reader> whole_;
  const std::vector<uint32_t> records_;
  // For each record of the whole: one more than its index here, or 0.
  std::vector<uint32_t> places_;
};

}  // namespace ladle
