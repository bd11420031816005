#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/data/input.h"
#include "core/data/record.h"
#include "core/storage/storage.h"
#include "ladle/v1/dataset.pb.h"

namespace ladle {

// Caps what one record can make us allocate.
inline constexpr uint64_t kMaxRecordBytes = 1 << 30;

// How many records there are, and what identifies them.
struct Manifest {
  // A stretch of bytes that holds records, usually a shard. Each has a file of seek points.
  struct Container {
    // The same from any working folder.
    std::string name;
    uint64_t bytes = 0;
  };

  int64_t num_records = 0;
  // The runs of records that the windowed order reads in turn.
  std::vector<int64_t> shard_sizes = {};
  std::vector<Container> containers = {};
  // Depends on the records, with their labels, and on their order; not on where the files lie.
  // Saved runs and label versions hold it, so a released format must always compute it alike.
  uint64_t records_hash = 0;
  // If set, plans hold this in place of `records_hash`, which then may depend on how the files were
  // uploaded or miss a change to an image. It starts with its method, as in "crc32c:1f0e".
  std::string hash_by_method = {};
  // Changes with the path or the version of any file that the records are read from.
  uint64_t files_hash = 0;
  // Of all the values of each field that `records_hash` does not cover, such as a table's captions.
  // A run that passes such a field on holds its hash.
  std::map<std::string, uint64_t> field_hashes = {};
};

// Something that the files leave open and that only the config can settle, such as which column is
// the label. The reader goes on with a guess, so that a run that was saved with that guess resumes,
// but no new run may start: see core/pipeline/open_questions.h.
struct OpenQuestion {
  // Names the place, and the lines of config that settle it.
  std::string text;
  // Whether it is of no concern to a source that does not read the stored labels.
  bool is_about_labels = false;
  // A source whose `where` has this field has settled it.
  std::string settled_by_where = {};
};

// What a format, or the files' own metadata, say about the fields. The settings override it.
struct Declarations {
  // The first of each that the records have takes the role.
  std::vector<std::string> image_keys = {"image/encoded", "image"};
  std::vector<std::string> label_keys = {"image/class/label", "label"};
  // Other names by which the settings may ask for a field.
  std::map<std::string, std::string> aliases = {};
  // A field of text that tells a record from all others, such as its path. Empty if there is none.
  std::string identity_key = {};
  // By stored label. Empty unless the files name their classes.
  std::vector<std::string> class_names = {};
  // Likewise for the classes of objects, by the key of the field that holds those.
  std::map<std::string, std::vector<std::string>> object_class_names = {};
  // Set if the files turned out to be of another format than the one that was asked to open them.
  std::optional<v1::Dataset::FileType> file_type = {};
  // Whether the format's usual reader turns images by their EXIF orientation.
  bool apply_exif_orientation = false;
  // Whether PNGs hold the bytes of floats, as TFDS stores those.
  bool pngs_hold_floats = false;
  // Whether `ladle pack`, which counts classes from 0, wrote some of the labels, and whether
  // something else did.
  bool has_packed_labels = false;
  bool has_other_labels = true;
  // What `ladle check` should tell about how the files were taken, a sentence each.
  std::vector<std::string> notes = {};
  // Likewise what costs records or speed, which the log shows as warnings.
  std::vector<std::string> warnings = {};
  std::vector<OpenQuestion> questions = {};
};

// The memory that a record lies in, reused from one read to the next. Not thread-safe.
class ReadBuffer {
 public:
  // Room for `bytes`, whose content is undefined. One huge record does not keep the buffer large.
  absl::Span<char> Reset(size_t bytes);

  // The record of the last read if it had this type, and otherwise a new one.
  template <typename T>
  T& Reuse() {
    if (dynamic_cast<T*>(record_.get()) == nullptr) record_ = std::make_unique<T>();
    return static_cast<T&>(*record_);
  }

 private:
  std::string bytes_;
  std::unique_ptr<Record> record_;
};

// A reader may always give more than was asked for.
enum class Wanted { kAllFields, kAllButImage };

// A dataset's records in one format, numbered from 0 and readable in any order. Thread-safe.
class Reader {
 public:
  // Where a record is stored. Records of one container do not overlap.
  struct Extent {
    int container = 0;
    uint64_t offset = 0;
    uint64_t bytes = 0;
    // Stands for the record's image, wherever it lies.
    uint64_t digest = 0;
  };
  // Where a person would look for it.
  struct Location {
    std::string file;
    int64_t record_in_file = 0;
    uint64_t byte_offset = 0;
  };

  Reader() = default;
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  virtual ~Reader() = default;

  const Manifest& manifest() const { return manifest_; }
  const Declarations& declarations() const { return declarations_; }

  // The verified record, valid until `buffer` is used again. Errors need Place() before them. Only
  // a fault in the record's own bytes is a BadRecord(): a file that has changed is not.
  virtual absl::StatusOr<const Record*> Read(int64_t index, Wanted wanted,
                                             ReadBuffer& buffer) const = 0;
  // Starts fetching what Read() will need for all fields.
  virtual void Prefetch(int64_t index) const = 0;

  virtual Extent ExtentOf(int64_t index) const = 0;
  virtual Location Locate(int64_t index) const = 0;
  // For messages. By default PlaceOf() its location.
  virtual std::string Place(int64_t index) const;

  // What a plan holds to tell these records from all others.
  std::string HashForPlans() const;
  // Whether that is what HashForPlans() gave for the same records, wherever they lay then. If it is
  // by another method than this reader's, finding out may take reading all the data.
  virtual absl::StatusOr<bool> HasHash(std::string_view hash) const;

  // True if opening `input` is sure to give these records again, which spares a reload the work.
  virtual bool IsCurrent(const Input& /*input*/) const { return false; }

 protected:
  // A format fills these in before it hands its reader out.
  Manifest manifest_;
  Declarations declarations_;
};

// "path, record 817, byte 90112"
std::string PlaceOf(const Reader::Location& at);

using ReaderOrError = absl::StatusOr<std::unique_ptr<Reader>>;

}  // namespace ladle
