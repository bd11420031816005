// Huffman decoding from seek points.
//
// Each symbol's place depends on the one before, and where a block ends cannot be predicted, so a
// plain decoder mostly waits. This one has no branch on the data and takes turns among several
// segments of the scan, which keeps the processor busy.

#pragma once

#include <cstdint>
#include <span>

#include "core/codec/jpeg/baseline/huffman.h"
#include "core/codec/jpeg/baseline/scan.h"
#include "core/codec/jpeg/baseline/seek_points.h"
#include "core/codec/jpeg/baseline/step_states.h"

namespace ladle::baseline {

// Consecutive MCUs that start at a seek point.
struct Segment {
  SeekPoint start;
  int first_mcu = 0;
  int num_mcus = 0;
};

// Writes the segments' blocks one after another, each laid out for InverseDct(). False if a segment
// leads to something that an indexed scan cannot hold.
bool DecodeSegments(const Frame& frame, const StepStates& states, const Scan& scan,
                    std::span<const Segment> segments, int16_t* blocks);

}  // namespace ladle::baseline
