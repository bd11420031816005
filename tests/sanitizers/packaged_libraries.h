// Comes first in every file of a sanitized build. Under a sanitizer, Abseil's and Protobuf's
// headers mark memory and change layouts in ways that only sanitized copies of those libraries keep
// up. The packaged ones are not, so their headers must not learn of it.

#pragma once

#include "absl/base/config.h"

#undef ABSL_HAVE_ADDRESS_SANITIZER
#undef ABSL_HAVE_THREAD_SANITIZER
