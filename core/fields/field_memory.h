// Where fields get their elements. malloc would keep tens of megabytes of freed arrays for every
// thread that ever made one, and has no call that gives those back.

#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace ladle {

// With unspecified content. Throws std::bad_alloc. Thread-safe.
std::shared_ptr<uint8_t[]> NewElements(size_t bytes);

// A few large arrays are kept for reuse, by all threads together. This frees them.
void FreeSpareElements();

// Memory straight from the operating system, in huge pages where it has them.
uint8_t* MapMemory(size_t bytes);

}  // namespace ladle
