#pragma once

#include <string_view>
#include <vector>

#include "core/data/plain_record.h"
#include "core/data/reader.h"
#include "core/formats/files/image_list.h"

namespace ladle {

// Reads a list of image files. Each is a record with the fields below.
class FileReader : public Reader {
 public:
  static constexpr std::string_view kImageKey = "image/encoded";
  // Not ImageNet's key, whose classes usually count from 1: mixing with those must be deliberate.
  static constexpr std::string_view kLabelKey = "label";
  static constexpr std::string_view kClassNameKey = "image/class/text";
  static constexpr std::string_view kFileNameKey = "image/filename";

  // `input` is what the list was made from.
  static ReaderOrError Open(ImageList list, const Input& input);

  absl::StatusOr<const Record*> Read(int64_t index, Wanted wanted,
                                     ReadBuffer& buffer) const override;
  void Prefetch(int64_t index) const override;
  Extent ExtentOf(int64_t index) const override;
  Location Locate(int64_t index) const override { return {list_.PathOf(list_.files[index])}; }
  std::string Place(int64_t index) const override { return list_.PlaceOf(list_.files[index]); }

 protected:
  // A list whose files' sizes and checksums are known.
  struct Indexed {
    ImageList list;
    Cache::Key key;
    Storage storage;
  };

  static absl::StatusOr<Indexed> Index(ImageList list, const Input& input);
  explicit FileReader(Indexed indexed);

  // Makes `record` that of the file, whose bytes lie in `buffer`.
  absl::Status Fill(int64_t index, Wanted wanted, ReadBuffer& buffer, PlainRecord& record) const;
  // Adds the class to the label, and its name if it has one.
  void AddClass(int32_t label, PlainRecord& record) const;

 private:
  absl::StatusOr<std::shared_ptr<const File>> OpenLoose(const ImageFile& file) const;
  absl::Status ReadContent(const ImageFile& file, absl::Span<char> content) const;

  const ImageList list_;
  // Of the files' cached checksums.
  const Cache::Key key_;
  const Storage storage_;
  // Then even opening a file is left to the threads that fetch it.
  const bool on_slow_mount_;
  // Where each file would start if they lay one after another.
  std::vector<uint64_t> offsets_;
};

}  // namespace ladle
