// How errors travel: as absl::Status, with each layer adding the place that it knows.

#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define LADLE_RETURN_IF_ERROR(...)                                                          \
  do {                                                                                      \
    if (absl::Status ladle_status = (__VA_ARGS__); !ladle_status.ok()) return ladle_status; \
  } while (false)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define LADLE_JOIN_TOKENS(a, b) a##b
#define LADLE_JOIN(a, b) LADLE_JOIN_TOKENS(a, b)
#define LADLE_ASSIGN_OR_RETURN(target, ...) \
  LADLE_ASSIGN_OR_RETURN_VIA(LADLE_JOIN(ladle_result_, __LINE__), target, __VA_ARGS__)
#define LADLE_ASSIGN_OR_RETURN_VIA(result, target, ...) \
  auto result = (__VA_ARGS__);                          \
  if (!result.ok()) return std::move(result).status();  \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

namespace ladle {

template <typename... Pieces>
absl::Status Invalid(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

// A fault in one record's own bytes: the only kind that `on_error: skip` covers.
absl::Status BadRecord(std::string_view message);
bool IsBadRecord(const absl::Status& status);

absl::Status WithMessage(const absl::Status& status, std::string_view message);

// Puts "place: " before an error's message.
absl::Status At(std::string_view place, const absl::Status& status);

template <typename T>
absl::StatusOr<T> At(std::string_view place, absl::StatusOr<T> result) {
  if (!result.ok()) return At(place, result.status());
  return result;
}

absl::Status OutOfMemory();
// Keeps a failed allocation, or an exception from a custom op, from ending the whole server.
absl::Status Guarded(absl::FunctionRef<absl::Status()> work);

// File names need not be UTF-8, but protobuf's strings must.
std::string AsUtf8(std::string_view text);

// Users' bytes as they appear in a message: quoted, printable and not too long.
std::string Quoted(std::string_view text);

}  // namespace ladle
