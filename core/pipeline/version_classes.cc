#include "core/pipeline/version_classes.h"

#include "core/base/status.h"

namespace ladle {

std::vector<std::string> NamesByNumber(const NumberedClasses& classes) {
  std::vector<std::string> names;
  for (const auto& [number, name] : classes) {
    if (number < 0 || number >= kMaxClasses) continue;
    names.resize(number);
    names.emplace_back(name);
  }
  return names;
}

absl::Status CheckNamesFit(const std::vector<std::string>& names, const LabelVersion& version,
                           const LabeledData& data) {
  const int count = version.num_classes();
  LADLE_RETURN_IF_ERROR(version.CheckTeachersKeepNumbers(NumberInOrder(names), data));
  // Classes may have been added since, and a mere list of corrections need not know of them all.
  const bool may_be_more =
      !version.has_teacher() || version.summary().numbering().num_classes() == count;
  if (std::ssize(names) == count || (std::ssize(names) > count && may_be_more)) {
    return absl::OkStatus();
  }
  return Invalid("it has ", count, " classes, but there are ", names.size(), " names");
}

std::vector<std::string> ClassNamesOf(const LabelVersion& version, const LabeledData& data,
                                      const Catalog& catalog, const std::string& dataset) {
  std::vector<std::string> names;
  const auto of_pipelines = catalog.NamedClassesOf(dataset, version.format().kind).names;
  if (of_pipelines != nullptr && CheckNamesFit(*of_pipelines, version, data).ok()) {
    names = *of_pipelines;
  } else {
    // A pool's folders do not name the objects in its images.
    if (version.format().is_variable()) return {};
    names = NamesByNumber(data.Classes());
    if (!CheckNamesFit(names, version, data).ok()) return {};
  }
  names.resize(version.num_classes());
  for (std::string& name : names) name = AsUtf8(name);
  return names;
}

}  // namespace ladle
