#include "core/tools/import/model_garden_datasets.h"

#include <cstdlib>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "core/base/status.h"
#include "core/data/mask_keys.h"

namespace ladle {
namespace {

constexpr size_t kMaxNamedPaths = 1024;
constexpr std::string_view kImageKey = "image/encoded";
constexpr std::string_view kLabelKey = "image/class/label";

bool IsPseudo(const Section& data) { return data.setting().name == kPseudoLabelData; }

std::string FeatureKey(const Section& data, const Section& parent, std::string_view name,
                       std::string_view usual) {
  // Model Garden reads only train_data's keys, and saves the defaults in validation_data.
  const std::optional<std::string> own = data.Get<std::string>(name);
  if (own && (own != usual || IsPseudo(data))) return *own;
  return parent.Get<std::string>(name).value_or(std::string(usual));
}

std::string LabelKey(const Section& data, const Section& parent) {
  if (data.Given("tfds_name") != nullptr) return "label";
  return FeatureKey(data, parent, "label_field_key", kLabelKey);
}

void SetLabels(const Section& data, const Section& parent, v1::Dataset& dataset) {
  const bool tfds = data.Given("tfds_name") != nullptr;
  dataset.set_image_field_key(tfds ? "image"
                                   : FeatureKey(data, parent, "image_field_key", kImageKey));
  dataset.set_label_field_key(LabelKey(data, parent));
  const std::string parent_key = LabelKey(parent, parent);
  const bool alike = dataset.label_field_key() == parent_key;
  const std::optional<int> offset = (alike ? data.Over(parent) : data).Get<int>("label_offset");
  if (!alike && !offset && IsPseudo(data)) {
    data.Fail("label_field_key",
              absl::StrCat("labels here are in ", Quoted(dataset.label_field_key()),
                           " and train_data's in ", Quoted(parent_key),
                           ", so they may count classes differently; add label_offset here: 0 if "
                           "they count alike, 1 if these count from 0 and those from 1"));
  }
  // The pseudo-labeled block's offset is relative to its parent's labels, so it settles both.
  if (offset || data.Over(parent).Child(kPseudoLabelData).Given("label_offset") != nullptr) {
    dataset.set_label_offset(offset.value_or(0));
  }
}

void SetDecoder(const Section& decoder, v1::Dataset& dataset) {
  decoder.Allow({{"type", "simple_decoder", "label_map_decoder"}});
  if (decoder.Find("type") == nullptr && decoder.HasAny({"label_map_decoder"})) {
    decoder.Fail("type", "type is missing; add `type: label_map_decoder`");
  }
  const std::string_view type =
      decoder.Choice("type", {"simple_decoder", "label_map_decoder"}).value_or("simple_decoder");
  const Section options = decoder.Child(type);
  const bool by_name = type == "label_map_decoder";
  options.Allow({{"regenerate_source_id", "mask_binarize_threshold"},
                 {by_name ? "label_map" : "attribute_names"}});
  if (!options.GetList<std::string>("attribute_names").empty()) {
    options.Fail("attribute_names", "objects' attributes are not supported; remove them");
  }
  v1::ObjectDecoder result;
  result.set_label_map(options.Get<std::string>("label_map").value_or(""));
  if (by_name && result.label_map().empty()) {
    options.Fail("label_map", "label_map_decoder needs the path of its label_map");
  }
  result.set_regenerate_source_id(options.Get<bool>("regenerate_source_id").value_or(false));
  if (const auto threshold = options.Get<double>("mask_binarize_threshold")) {
    result.set_mask_binarize_threshold(*threshold);
  }
  if (result.ByteSizeLong() > 0) *dataset.mutable_decoder() = result;
}

// Where TensorFlow Datasets prepares NAME[/CONFIG][:VERSION]. A dataset finds the newest version.
void SetTfdsFolder(const std::string& name, const Section& data, v1::Dataset& dataset) {
  dataset.set_split(data.Get<std::string>("tfds_split").value_or(""));
  if (dataset.split().empty())
    data.Fail("tfds_split", "tfds_split is missing; add one such as train");
  if (absl::StrContains(dataset.split(), '[')) {
    data.Fail("tfds_split",
              "a slice is not supported; name whole splits, or list shards in input_path");
  }
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing changes the environment.
  const char* from_environment = std::getenv("TFDS_DATA_DIR");
  std::filesystem::path folder =
      data.Get<std::string>("tfds_data_dir")
          .value_or(from_environment != nullptr ? from_environment : "~/tensorflow_datasets");
  for (const std::string_view part : absl::StrSplit(name, ':')) {
    if (!absl::StrContains(part, '*')) folder /= part;
  }
  dataset.add_input_path(folder);
}

void SetWeights(const Section& data, const Section& paths, std::vector<WeightedDataset>& datasets) {
  const Section weights = data.Child("weights");
  Section::Names names;
  for (const Setting* entry : paths.Entries()) names.push_back(entry->name);
  weights.Allow({names});
  double total = 0;
  for (size_t i = 0; i < names.size(); ++i) {
    const std::optional<double> weight = weights.Get<double>(names[i], {0, 1e18});
    if (!weight) data.Fail("weights", absl::StrCat("weights has none for ", Quoted(names[i])));
    total += datasets[i].weight = weight.value_or(0);
  }
  if (total == 0) data.Fail("weights", "at least one weight must be above 0");
}

}  // namespace

std::vector<WeightedDataset> ReadModelGardenDatasets(const ModelGardenTask& task,
                                                     const Section& data, const Section& parent) {
  const bool tfds = data.Given("tfds_name") != nullptr;
  if (tfds && data.Given("input_path") != nullptr) {
    data.Fail("tfds_name", "give input_path or tfds_name, not both");
  }
  if (tfds && task.detects()) {
    data.Fail("tfds_name",
              "TFDS is supported only for classification; set input_path to shards with the "
              "image/object/ features");
  }
  if (tfds && task.segments()) {
    data.Fail("tfds_name",
              "TFDS is supported only for classification; set input_path to shards with the "
              "feature image/segmentation/class/encoded");
  }
  const Section inherited = IsPseudo(data) ? data.Over(parent) : data;
  // Compression is told from the content.
  inherited.Choice("file_type", {"tfrecord", "tfrecord_compressed"});
  v1::Dataset shared;
  shared.set_cache_decoded(inherited.Get<bool>("cache").value_or(false));
  if (task.detects()) {
    SetDecoder(inherited.Child("decoder"), shared);
  } else if (task.segments()) {
    shared.set_image_field_key(
        inherited.Child("image_feature").Get<std::string>("feature_name").value_or(""));
    shared.set_mask_field_key(kMaskKey);
  } else {
    SetLabels(data, parent, shared);
  }

  std::vector<WeightedDataset> datasets;
  const auto add = [&](std::string name, const Section& holder, std::string_view key) {
    v1::Dataset& dataset = datasets.emplace_back(std::move(name), shared).dataset;
    if (tfds) return SetTfdsFolder(holder.Get<std::string>(key).value_or(""), inherited, dataset);
    for (const std::string& path : holder.GetList<std::string>(key)) dataset.add_input_path(path);
    if (dataset.input_path().empty()) holder.Fail(key, "names no file");
  };
  const std::string_view key = tfds ? "tfds_name" : "input_path";
  const Setting* where = data.Given(key);
  if (where == nullptr || where->kind != Setting::Kind::kSection) {
    add(data.setting().name, data, key);
    if (!data.Child("weights").Entries().empty()) {
      data.Fail("weights", absl::StrCat("needs ", key, " to be a map with the same names"));
    }
    return datasets;
  }
  const Section paths = data.Child(key);
  if (where->children.empty() || where->children.size() > kMaxNamedPaths) {
    data.Fail(key, absl::StrCat("must have 1 to ", kMaxNamedPaths, " names"));
    return datasets;
  }
  for (const Setting* entry : paths.Entries()) {
    add(absl::StrCat(data.setting().name, ".", AsUtf8(entry->name)), paths, entry->name);
  }
  // An evaluation reads all of each.
  if (IsPseudo(data) || IsTraining(data)) SetWeights(data, paths, datasets);
  return datasets;
}

}  // namespace ladle
