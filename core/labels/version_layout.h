// What the reader and the writer of a version's file agree on. docs/internals/files.md describes
// it.

#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "core/labels/row_format.h"
#include "ladle/v1/label_file.pb.h"

namespace ladle::version_layout {

inline constexpr int kFormat = 2;

struct Trailer {
  uint64_t header_bytes = 0;
  uint64_t header_hash = 0;
  std::array<char, 8> magic = {'L', 'A', 'D', 'L', 'E', 'L', 'B', 'L'};
};

template <typename T>
std::string_view BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// A variable row is a block of its own. Its entry among the checksums is the lower half of its
// hash, and then where it ends.
inline constexpr size_t kRowHashBytes = sizeof(uint32_t);
inline constexpr size_t kRowEntryBytes = kRowHashBytes + sizeof(uint64_t);

// Where each section starts. The details start at 0, and the header at `end`.
struct Sections {
  explicit Sections(const v1::LabelFileHeader& header) {
    const RowFormat format = RowFormat::Of(header);
    const bool is_first_format = header.format() < 2;
    rows = is_first_format ? header.num_records() : header.num_scored();
    const uint64_t labeled = header.identities_of() == 0 ? rows : 0;
    block_bytes =
        is_first_format ? header.block_records() * format.detail_bytes() : header.block_bytes();
    top_labels = labeled * format.detail_bytes();
    blocks = top_labels == 0 ? 0 : (top_labels + block_bytes - 1) / block_bytes;
    if (format.is_variable()) {
      top_labels = header.variable_bytes();
      blocks = rows;
    }
    checksums = top_labels + labeled * format.pair().bytes();
    runs = checksums + blocks * (format.is_variable() ? kRowEntryBytes : sizeof(uint64_t));
    identities = runs + header.runs().bytes();
    shards = identities + header.identities().bytes();
    end = shards + header.shards().bytes();
  }

  uint64_t detail_bytes() const { return top_labels; }

  uint64_t top_labels, checksums, runs, identities, shards, end;
  uint64_t rows, block_bytes, blocks;
};

}  // namespace ladle::version_layout
