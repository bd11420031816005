// Reads the pages of one column in one row group, and notes where in the file each of them lies.

#pragma once

#include <parquet/metadata.h>

#include <exception>
#include <memory>
#include <new>

#include "absl/strings/ascii.h"
#include "core/formats/parquet/library.h"

namespace ladle {

// Throws, as libparquet does.
std::unique_ptr<ColumnCursor> OpenChunk(const File& file, const parquet::FileMetaData& footer,
                                        int group, int column, ColumnSink& sink);

int64_t OffsetOf(const parquet::ColumnChunkMetaData& chunk);

// What a cursor gives for the column's values.
Record::Kind KindOf(const parquet::ColumnDescriptor& column);

// Turns libparquet's exceptions into errors.
template <typename Work>
auto Caught(const Work& work) -> decltype(work()) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("the server is out of memory");
  } catch (const std::exception& error) {
    // Thrift's messages have several lines, and may quote the damaged bytes.
    std::string message = error.what();
    for (char& c : message) c = absl::ascii_isprint(c) ? c : ' ';
    return absl::DataLossError(absl::StripAsciiWhitespace(message));
  }
}

}  // namespace ladle
