// What Ladle asks of libparquet, which lives in a module because it brings Arrow along. It is
// needed to index a file, but not to read images from pages that are plain or Snappy's.

#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/data/record.h"
#include "core/storage/file.h"

namespace ladle {

// A leaf of a file's schema.
struct ParquetColumn {
  // Cached indexes hold this as it lies in memory.
  struct Traits {
    Record::Kind kind = Record::Kind::kNothing;
    bool is_list = false;
    // Bytes that are not declared to be text.
    bool is_binary = false;
    // The `bytes` of a struct that also has a `path`, which is how Hugging Face stores a file.
    bool is_file = false;
    // Floats of at most 32 bits.
    bool is_narrow = false;
  };

  // The names of the nested columns, joined by slashes. A file has the key of its struct.
  std::string key;
  Traits traits = {};
  // Whether a row has at most one value, which lies whole in a page.
  bool lies_in_pages = false;
  bool is_compressed = false;
  // Whether its codec leaves no way to decompress a part of a page.
  bool has_whole_pages = false;
  // Of all its pages, before compression.
  uint64_t bytes = 0;
};

// The part of a page that holds values. Its views last until the column's next page is read.
struct ParquetPage {
  uint64_t stored_offset = 0;
  std::string_view stored;
  // The same as `stored`, address and all, unless the page is compressed.
  std::string_view content;
  // For ParquetLibrary::Decompress().
  int codec = 0;
  bool is_snappy = false;
  // The values within `content`, if this is a dictionary of bytes.
  std::span<const std::string_view> dictionary = {};
};

// Takes what a cursor finds.
class ColumnSink {
 public:
  virtual ~ColumnSink() = default;

  // Comes before any of the page's values.
  virtual void AddPage(const ParquetPage& page) = 0;
  virtual void AddInteger(int64_t value) = 0;
  virtual void AddFloat(double value) = 0;
  // Lasts only for the call.
  virtual void AddBytes(std::string_view value) = 0;
};

// Goes through one column of one row group.
class ColumnCursor {
 public:
  virtual ~ColumnCursor() = default;

  // Gives the sink the next row's values, with lists flattened. False if the row is null there.
  virtual absl::StatusOr<bool> NextRow() = 0;
};

// What a file's footer says. Errors do not name the file.
class ParquetFooter {
 public:
  // The pages of one column in one row group. A damaged footer may put them anywhere.
  struct Chunk {
    uint64_t offset = 0;
    uint64_t stored_bytes = 0;
    // Before compression.
    uint64_t bytes = 0;
  };

  virtual ~ParquetFooter() = default;

  // The footer, `file` and `sink` must outlive the cursor.
  virtual absl::StatusOr<std::unique_ptr<ColumnCursor>> Open(const File& file, int group,
                                                             int column,
                                                             ColumnSink& sink) const = 0;

  std::vector<ParquetColumn> columns;
  std::vector<int64_t> group_rows;
  // By row group, and then by column.
  std::vector<std::vector<Chunk>> chunks;
  // The JSON in which Hugging Face describes the columns. Empty if there is none.
  std::string hugging_face;
};

// Thread-safe.
class ParquetLibrary {
 public:
  // Loads the module on first use.
  static absl::StatusOr<ParquetLibrary*> Get();

  virtual ~ParquetLibrary() = default;

  virtual absl::StatusOr<std::unique_ptr<ParquetFooter>> Parse(std::string_view footer) = 0;
  // Fails unless the page fills `content` exactly.
  virtual absl::Status Decompress(int codec, std::string_view stored, absl::Span<char> content) = 0;
};

inline constexpr std::string_view kParquetMark = "PAR1";

// Says what is wrong with a file that has no footer. Errors do not name the file.
absl::StatusOr<std::unique_ptr<ParquetFooter>> ReadParquetFooter(const File& file);

// Fills all of `out`, from a file that had those bytes when it was opened.
absl::Status ReadExactly(const File& file, uint64_t offset, absl::Span<char> out);

}  // namespace ladle

// What the module exports for reading.
extern "C" [[gnu::visibility("default")]] ladle::ParquetLibrary* LadleParquetLibrary();
