#include "core/targets/objects/object_guards.h"

#include "absl/container/flat_hash_map.h"
#include "core/base/status.h"
#include "core/data/class_names.h"

namespace ladle {
namespace {

absl::Status CheckDataset(const ObjectLayout& layout) {
  const Dataset& dataset = layout.dataset();
  if (const double level = dataset.spec.decoder().mask_binarize_threshold();
      !(level >= 0 && level < 255)) {
    return Invalid("decoder.mask_binarize_threshold is ", level,
                   "; it is a grey level, from 0 to below 255");
  }
  if (dataset.schema.label_key.empty() && !dataset.schema.class_of_stored.empty()) {
    return Invalid("classes_from renumbers objects only in COCO, YOLO and VOC files; remove it, ",
                   "or use decoder.label_map if the records name their objects");
  }
  return layout.CheckIsSettled();
}

// Refuses two datasets that may count their classes differently.
absl::Status CheckCountAlike(const ObjectLayout& a, const std::string& a_name,
                             const ObjectLayout& b, const std::string& b_name) {
  const bool have_offsets =
      a.dataset().spec.has_label_offset() && b.dataset().spec.has_label_offset();
  const std::string both = absl::StrCat("datasets ", Quoted(a_name), " and ", Quoted(b_name));
  const std::string state_offsets = absl::StrCat(
      "state label_offset for ", Quoted(a.dataset().spec.has_label_offset() ? b_name : a_name),
      " and each of the others");
  // Saved runs mix records that speak for themselves, whatever lists of names lie beside them.
  const bool is_told = a.is_told() || b.is_told();
  const ClassNames ours = is_told ? a.NamesAfterOffset() : ClassNames();
  const ClassNames theirs = is_told ? b.NamesAfterOffset() : ClassNames();
  if (ours.empty() || theirs.empty()) {
    const bool are_of_a_kind = (a.keys() == &kModelGardenKeys) == (b.keys() == &kModelGardenKeys) &&
                               ours.empty() == theirs.empty();
    if (have_offsets || are_of_a_kind) return absl::OkStatus();
    return Invalid(both, " keep their objects in different ways, so they may count classes ",
                   "differently; ", state_offsets);
  }
  absl::flat_hash_map<std::string_view, size_t> their_classes;
  for (size_t i = 0; i < theirs.size(); ++i) their_classes.emplace(theirs[i], i);
  std::string clash;
  for (size_t i = 0; i < ours.size(); ++i) {
    const std::string_view other = i < theirs.size() ? std::string_view(theirs[i]) : "";
    if (ours[i].empty() || ours[i] == other) continue;
    if (const auto same = their_classes.find(ours[i]); same != their_classes.end()) {
      return Invalid(both, " number their classes differently: ", Quoted(ours[i]), " is class ", i,
                     " in one and ", same->second,
                     " in the other; give both the same classes_from");
    }
    if (!clash.empty() || other.empty()) continue;
    clash = absl::StrCat("class ", i, " is ", Quoted(ours[i]), " in one and ", Quoted(other),
                         " in the other");
  }
  if (clash.empty() || have_offsets) return absl::OkStatus();
  return Invalid(both, " name their classes differently: ", clash, "; give both the same ",
                 "classes_from, or if these are the same class, ", state_offsets);
}

}  // namespace

absl::Status CheckObjectSources(const v1::Pipeline& pipeline, const ObjectLayouts& layouts) {
  std::vector<int> checked;
  for (int s = 0; s < pipeline.sources_size(); ++s) {
    const v1::Source& source = pipeline.sources(s);
    if (layouts[s] == nullptr || source.unlabeled() || source.has_labels()) continue;
    const std::string& name = source.dataset();
    LADLE_RETURN_IF_ERROR(At("dataset " + Quoted(name), CheckDataset(*layouts[s])));
    for (const int other : checked) {
      LADLE_RETURN_IF_ERROR(
          CheckCountAlike(*layouts[other], pipeline.sources(other).dataset(), *layouts[s], name));
    }
    checked.push_back(s);
  }
  return absl::OkStatus();
}

}  // namespace ladle
