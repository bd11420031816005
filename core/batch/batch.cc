#include "core/batch/batch.h"

#include <sys/mman.h>

#include "core/fields/field_memory.h"

namespace ladle {

BatchMemory::BatchMemory(size_t bytes) : bytes_(bytes), data_(MapMemory(bytes)) {}

BatchMemory::~BatchMemory() { munmap(data_, bytes_); }

}  // namespace ladle
