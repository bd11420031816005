#include "core/formats/files/split_names.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "core/storage/listing.h"
#include "core/storage/paths.h"

namespace ladle {
namespace {

constexpr auto kTrainingWords = std::to_array<std::string_view>({"train", "training"});
constexpr auto kHeldOutWords = std::to_array<std::string_view>(
    {"val", "valid", "validation", "test", "testing", "dev", "eval", "evaluation"});

}  // namespace

std::optional<SplitName> ParseSplitName(std::string_view name) {
  std::string lower = absl::AsciiStrToLower(name);
  for (size_t start = 0, end = 0; start < lower.size(); start = ++end) {
    while (end < lower.size() && absl::ascii_isalpha(lower[end])) ++end;
    std::string_view word = std::string_view(lower).substr(start, end - start);
    for (const char* suffix : {"set", "data", "images"}) absl::ConsumeSuffix(&word, suffix);
    const bool is_training = std::ranges::count(kTrainingWords, word) > 0;
    if (is_training || std::ranges::count(kHeldOutWords, word) > 0) {
      return SplitName{is_training, lower.erase(start, word.size())};
    }
  }
  return std::nullopt;
}

absl::StatusOr<std::string> TrainingTwinOf(const std::string& path) {
  std::string absolute = AbsolutePath(path);
  if (!IsBucketPath(path)) absolute = std::filesystem::path(absolute).lexically_normal();
  const std::optional<SplitName> own = ParseSplitName(NameOf(absolute));
  if (!own || own->is_training) return "";
  const std::string parent(FolderOf(absolute));
  const absl::StatusOr<std::vector<FolderEntry>> beside = ListFolder(parent);
  // The user may have no right to look there, but an outage must not change the numbers.
  if (absl::IsUnavailable(beside.status())) return beside.status();
  if (!beside.ok()) return "";
  const auto self = std::ranges::find(*beside, NameOf(absolute), &FolderEntry::name);
  const bool is_folder = self != beside->end() ? self->is_folder : IsFolder(path);
  for (const FolderEntry& entry : *beside) {
    const std::optional<SplitName> other = ParseSplitName(entry.name);
    if (other && other->is_training && other->rest == own->rest && entry.is_folder == is_folder) {
      return JoinPath(parent, entry.name);
    }
  }
  return "";
}

}  // namespace ladle
