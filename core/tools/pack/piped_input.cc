#include "core/tools/pack/piped_input.h"

#include <cmath>
#include <istream>
#include <map>

#include "core/base/status.h"
#include "core/data/image_settings.h"
#include "core/formats/tfrecord/example.h"
#include "core/tools/pack/convert.h"
#include "core/tools/pack/label_names.h"

namespace ladle {
namespace {

using packed_keys::kImage;
using packed_keys::kLabel;

constexpr std::string_view kSpoolName = "piped";

std::string PlaceOf(int64_t index) { return absl::StrCat("record ", index); }

// Empty at the end of the records.
absl::StatusOr<std::string_view> Receive(std::istream& pipe, ReadBuffer& buffer) {
  const auto cut_off = [] {
    return absl::DataLossError("the input ends early; nothing was written");
  };
  uint64_t length = 0;
  if (!pipe.read(reinterpret_cast<char*>(&length), sizeof length)) return cut_off();
  if (length > kMaxRecordBytes) {
    return Invalid("it has ", length, " bytes; the limit is ", kMaxRecordBytes);
  }
  const absl::Span<char> bytes = buffer.Reset(length);
  if (!pipe.read(bytes.data(), std::ssize(bytes))) return cut_off();
  return std::string_view(bytes.data(), bytes.size());
}

absl::StatusOr<Record::Integers> NumbersInLabel(const Record& record) {
  if (record.KindOf(kLabel) != Record::Kind::kFloats) return record.Int64s(kLabel);
  // Beyond this, a float32 may have been rounded from another whole number.
  constexpr float kLargest = 1 << 24;
  LADLE_ASSIGN_OR_RETURN(const std::vector<float> floats, record.Floats(kLabel));
  Record::Integers labels;
  for (const float each : floats) {
    if (each != std::floor(each) || std::abs(each) >= kLargest) {
      return Invalid("its label is ", each, ", which is not a class; give a number to predict ",
                     "another key, and name that in the pipeline's `features`");
    }
    labels.push_back(static_cast<int64_t>(each));
  }
  return labels;
}

class PipedInput final : public PackInput {
 public:
  PipedInput(Folder scratch, v1::Dataset spec, const ImageSettings& settings, bool keep_formats)
      : scratch_(std::move(scratch)),
        spec_(std::move(spec)),
        settings_(settings),
        keep_formats_(keep_formats) {}
  ~PipedInput() override { scratch_.Remove(kSpoolName).IgnoreError(); }

  absl::Status Spool(std::istream& pipe, const PackOptions& options) {
    LADLE_RETURN_IF_ERROR(scratch_.Create(kSpoolName, [&](Folder::Append append) -> absl::Status {
      ReadBuffer buffer;
      Decoder decoder;
      while (true) {
        const std::string place = PlaceOf(num_images());
        LADLE_ASSIGN_OR_RETURN(const std::string_view bytes, At(place, Receive(pipe, buffer)));
        if (bytes.empty()) return absl::OkStatus();
        LADLE_RETURN_IF_ERROR(At(place, Note(bytes, options.skip_bad ? nullptr : &decoder)));
        LADLE_RETURN_IF_ERROR(append(bytes));
        starts_.push_back(starts_.back() + bytes.size());
      }
    }));
    if (num_images() == 0) return Invalid("there are no records");
    LADLE_ASSIGN_OR_RETURN(spool_, scratch_.Open(kSpoolName));
    LADLE_ASSIGN_OR_RETURN(class_names_,
                           At("the input", NumberNames(numbers_, options.class_names)));
    return absl::OkStatus();
  }

  int64_t num_images() const override { return std::ssize(starts_) - 1; }
  int64_t total_bytes() const override { return static_cast<int64_t>(starts_.back()); }
  const std::vector<std::string>& class_names() const override { return class_names_; }

  absl::StatusOr<PackedImage> Read(int64_t image) const override {
    return At(PlaceOf(image), Convert(image));
  }
  void Prefetch(int64_t image) const override { spool_->Prefetch(starts_[image], BytesOf(image)); }

 private:
  size_t BytesOf(int64_t image) const { return starts_[image + 1] - starts_[image]; }

  // Finds the faults that are cheap to find, so that a long job does not fail only at its end.
  absl::Status Note(std::string_view bytes, Decoder* decoder) {
    LADLE_ASSIGN_OR_RETURN(const Example record, Example::Parse(bytes));
    LADLE_RETURN_IF_ERROR(kinds_.Note(record));
    if (record.KindOf(kLabel) == Record::Kind::kBytes) {
      LADLE_ASSIGN_OR_RETURN(const std::vector<std::string_view> names, record.Strings(kLabel));
      for (const std::string_view name : names) numbers_.emplace(name, 0);
    } else if (record.Has(kLabel)) {
      LADLE_RETURN_IF_ERROR(NumbersInLabel(record).status());
    }
    LADLE_ASSIGN_OR_RETURN(const std::string_view encoded, record.Bytes(kImage));
    absl::Status opened =
        decoder == nullptr ? absl::OkStatus() : decoder->Open(encoded, settings_).status();
    if (opened.ok()) return opened;
    return BadRecord(absl::StrCat(opened.message(), "; --skip-bad leaves such records out"));
  }

  absl::StatusOr<PackedImage> Convert(int64_t image) const {
    thread_local ReadBuffer buffer;
    const absl::Span<char> bytes = buffer.Reset(BytesOf(image));
    LADLE_ASSIGN_OR_RETURN(const size_t count, spool_->ReadAt(starts_[image], bytes));
    if (count < bytes.size()) return FileChanged();
    LADLE_ASSIGN_OR_RETURN(const Example record, Example::Parse({bytes.data(), bytes.size()}));
    LADLE_ASSIGN_OR_RETURN(PackedImage packed,
                           ConvertImage(record, {spec_, settings_, kImage, keep_formats_},
                                        record.Bytes(packed_keys::kName).value_or("")));
    if (record.KindOf(kLabel) == Record::Kind::kBytes) {
      LADLE_ASSIGN_OR_RETURN(const std::vector<std::string_view> names, record.Strings(kLabel));
      Record::Integers& labels = packed.labels.emplace();
      for (const std::string_view name : names) labels.push_back(numbers_.at(std::string(name)));
    } else if (record.Has(kLabel)) {
      LADLE_ASSIGN_OR_RETURN(packed.labels, NumbersInLabel(record));
      // Hugging Face and TFDS mark a record without a label this way.
      if (packed.labels == Record::Integers{-1}) packed.labels.reset();
    }
    LADLE_RETURN_IF_ERROR(CopyOtherFields(record, kLabel, {kImage}, kinds_, packed));
    return packed;
  }

  const Folder scratch_;
  const v1::Dataset spec_;
  const ImageSettings settings_;
  const bool keep_formats_;
  std::shared_ptr<const File> spool_;
  // Where each record starts in the spool, and the last ends.
  std::vector<uint64_t> starts_ = {0};
  FieldKinds kinds_;
  // The class of each name that a label has.
  std::map<std::string, int64_t> numbers_;
  std::vector<std::string> class_names_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<PackInput>> ReadPipedInput(std::istream& pipe, const Folder& scratch,
                                                          v1::Dataset spec,
                                                          const PackOptions& options,
                                                          bool keep_formats) {
  // Unless the settings say otherwise, the images are turned upright as image files are.
  LADLE_ASSIGN_OR_RETURN(const ImageSettings settings,
                         ImageSettingsOf(spec, {.apply_exif_orientation = true}));
  auto input = std::make_unique<PipedInput>(scratch, std::move(spec), settings, keep_formats);
  LADLE_RETURN_IF_ERROR(input->Spool(pipe, options));
  return input;
}

}  // namespace ladle
