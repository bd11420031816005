#include "core/tools/import/absolute_paths.h"

#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "core/base/status.h"
#include "core/formats/table/tables.h"
#include "core/storage/glob.h"

namespace ladle {
namespace {

namespace fs = std::filesystem;

bool IsRelative(std::string_view path) {
  return !path.empty() && !path.starts_with('/') && !path.starts_with("~/") &&
         !absl::StrContains(path, "://");
}

// Keeps each "..", which may follow a link.
std::string Absolute(const fs::path& base, std::string_view path) {
  if (!IsRelative(path)) return std::string(path);
  fs::path result;
  for (const fs::path& part : base / path) {
    if (part != ".") result /= part;
  }
  return result;
}

absl::Status MakeInputPathAbsolute(const fs::path& base, v1::Dataset& dataset) {
  const bool base_is_plain = base.string().find_first_of("*?[\\,") == std::string::npos;
  std::vector<std::string> paths;
  for (const std::string& list : dataset.input_path()) {
    if (std::error_code unreadable; !list.empty() && fs::exists(base / list, unreadable)) {
      paths.push_back(Absolute(base, list));
      continue;
    }
    for (std::string_view item : absl::StrSplit(list, ',', absl::SkipWhitespace())) {
      item = absl::StripAsciiWhitespace(item);
      if (base_is_plain || !IsRelative(item)) {
        paths.push_back(Absolute(base, item));
        continue;
      }
      LADLE_ASSIGN_OR_RETURN(const auto files, ExpandPaths({std::string(item)}, base));
      paths.insert(paths.end(), files.begin(), files.end());
    }
  }
  dataset.mutable_input_path()->Assign(paths.begin(), paths.end());
  return absl::OkStatus();
}

}  // namespace

absl::Status MakePathsAbsolute(const fs::path& base, v1::Config& config) {
  if (AsUtf8(base.string()) != base.string()) {
    return Invalid(Quoted(base.string()), ": a config can name only folders whose names are UTF-8");
  }
  for (auto& [name, dataset] : *config.mutable_datasets()) {
    LADLE_RETURN_IF_ERROR(At("dataset " + Quoted(name), MakeInputPathAbsolute(base, dataset)));
    dataset.set_labels_dir(Absolute(base, dataset.labels_dir()));
    dataset.set_classes_from(Absolute(base, dataset.classes_from()));
    // A column at the start of the template may hold whole paths.
    if (!dataset.image_path().starts_with(".../") &&
        !(dataset.image_path().starts_with('{') && ListsAbsolutePaths(dataset, base))) {
      dataset.set_image_path(Absolute(base, dataset.image_path()));
    }
    if (!dataset.mask_path().starts_with('{') || dataset.mask_path().starts_with("{stem") ||
        !ListsAbsolutePaths(dataset, base)) {
      dataset.set_mask_path(Absolute(base, dataset.mask_path()));
    }
    if (dataset.has_decoder()) {
      dataset.mutable_decoder()->set_label_map(Absolute(base, dataset.decoder().label_map()));
    }
  }
  for (auto& [name, path] : *config.mutable_assets()) path = Absolute(base, path);
  return absl::OkStatus();
}

}  // namespace ladle
