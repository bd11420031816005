// The subcommands of `ladle labels` that mend versions: `correct` and `upgrade`.

#include <iostream>

#include "core/base/status.h"
#include "core/pipeline/correct_labels.h"
#include "core/storage/text_file.h"
#include "server/cli/labels.h"

namespace ladle {
namespace {

// As for any other table.
constexpr size_t kMaxFileBytes = size_t{4} << 30;

struct CorrectOptions {
  CorrectionOptions version;
  bool exclude_all = false;
};

absl::Status Correct(const CorrectOptions& options, const OpenedStore& opened) {
  const std::string& path = options.version.path;
  LADLE_ASSIGN_OR_RETURN(const std::string text, At(path, ReadTextFile(path, kMaxFileBytes)));
  LADLE_ASSIGN_OR_RETURN(const std::vector<Correction> corrections,
                         ParseCorrections(path, text, options.exclude_all));
  OpenMixedDatasets(opened);
  LADLE_ASSIGN_OR_RETURN(
      const v1::LabelVersionInfo info,
      CorrectLabels(*opened.catalog, opened.dataset, options.version, corrections));
  PrintVersion(info);
  return absl::OkStatus();
}

// Goes on after a version that cannot be upgraded, since the others' data may not be at hand for
// long.
absl::Status Upgrade(std::vector<std::string> names, const OpenedStore& opened) {
  if (names.empty()) {
    LADLE_ASSIGN_OR_RETURN(const std::vector<v1::LabelVersionInfo> versions, opened.store->List());
    for (const v1::LabelVersionInfo& info : versions) {
      if (info.needs_upgrade()) names.push_back(info.version());
    }
    if (names.empty()) std::cout << "no version needs an upgrade\n";
  }
  absl::Status first_error;
  for (const std::string& name : names) {
    LADLE_RETURN_IF_ERROR(CheckVersionName(name));
    const absl::StatusOr<bool> upgraded = opened.store->Upgrade(name);
    first_error.Update(upgraded.status());
    std::cout << name << ": ";
    if (upgraded.ok()) {
      std::cout << (*upgraded ? "upgraded" : "needs no upgrade") << '\n';
    } else {
      std::cout << "not upgraded: " << upgraded.status().message() << '\n';
    }
  }
  return first_error;
}

}  // namespace

void AddLabelRepairs(const AddLabelsCommand& add) {
  const auto options = std::make_shared<CorrectOptions>();
  CLI::App& correct =
      add("correct", "Publish a table of corrections and exclusions",
          [options](const OpenedStore& opened) { return Correct(*options, opened); });
  correct.add_option("version", options->version.version, "A name for the new version")->required();
  correct.add_option("file", options->version.path, "A CSV with the columns key and correction")
      ->required();
  correct.add_option("--base", options->version.base, "The version that has all other labels");
  correct.add_flag("--exclude", options->exclude_all, "Exclude every record that the file lists");
  correct.footer("Example:\n  ladle labels correct config.yaml pool fixes fixes.csv");

  const auto names = std::make_shared<std::vector<std::string>>();
  add("upgrade", "Let versions of format 1 follow their records when the data changes",
      [names](const OpenedStore& opened) { return Upgrade(*names, opened); })
      .add_option("versions", *names, "By default all that need it");
}

}  // namespace ladle
