#include "core/data/object_layout.h"

#include <algorithm>

#include "core/base/choices.h"
#include "core/base/status.h"

namespace ladle {
namespace {

const std::initializer_list<std::string_view> kClassFields = {"label", "category", "categories",
                                                              "category_id"};

// "objects/" of "objects/bbox".
std::string_view HolderOf(std::string_view key) { return key.substr(0, key.rfind('/') + 1); }

}  // namespace

ObjectLayout::ObjectLayout(const Dataset& dataset)
    : dataset_(dataset),
      is_told_(dataset.traits.has_annotation_files || TellsObjectFields(dataset.spec.decoder())),
      keys_(dataset.schema.object_keys) {
  if (!is_told_) return;
  const v1::ObjectDecoder& decoder = dataset.spec.decoder();
  const auto& fields = dataset.schema.fields;
  boxes_ = decoder.box_field_key().empty() ? kTfdsKeys.boxes : decoder.box_field_key();
  const auto beside = [&](std::initializer_list<std::string_view> names) {
    const std::vector<std::string> found = FindBeside(names);
    return found.empty() ? absl::StrCat(HolderOf(boxes_), *names.begin()) : found[0];
  };
  classes_ = decoder.class_field_key().empty() ? beside(kClassFields) : decoder.class_field_key();
  const auto classes = fields.find(classes_);
  const bool are_text = classes != fields.end() && classes->second.kind == Record::Kind::kBytes;
  class_names_ = are_text ? classes_ : beside({"text"});
  areas_ = beside({"area"});
  crowds_ = beside({"is_crowd", "iscrowd"});
  scores_ = beside({"score"});
  masks_ = beside({"mask"});
  told_ = {boxes_, classes_, class_names_, areas_, crowds_, scores_, masks_};
  keys_ = fields.contains(boxes_) ? &told_ : nullptr;
}

std::vector<std::string> ObjectLayout::FindBeside(
    std::initializer_list<std::string_view> names) const {
  std::vector<std::string> found;
  for (const std::string_view name : names) {
    std::string key = absl::StrCat(HolderOf(boxes_), name);
    if (dataset_.schema.fields.contains(key)) found.push_back(std::move(key));
  }
  return found;
}

std::optional<v1::BoxFormat> ObjectLayout::box_format() const {
  const v1::ObjectDecoder& decoder = dataset_.spec.decoder();
  if (decoder.has_box_format()) return decoder.box_format();
  return !is_told_ || boxes_ == kTfdsKeys.boxes ? dataset_.traits.box_format : std::nullopt;
}

std::span<const std::string> ObjectLayout::class_names() const {
  if (keys_ == nullptr) return {};
  const auto& declared = dataset_.reader->declarations().object_class_names;
  if (const auto own = declared.find(std::string(keys_->classes)); own != declared.end()) {
    return own->second;
  }
  // A list beside shards whose images have no class can only be that of their objects.
  if (!dataset_.schema.label_key.empty()) return {};
  return dataset_.reader->declarations().class_names;
}

std::vector<std::string> ObjectLayout::NamesAfterOffset() const {
  // Each class before the first takes a name's memory.
  constexpr int64_t kMaxOffset = 1 << 22;
  const std::span<const std::string> stored = class_names();
  const int64_t offset = dataset_.spec.label_offset();
  if (stored.empty() || dataset_.schema.label_map || offset > kMaxOffset) return {};
  std::vector<std::string> names(std::max<int64_t>(offset, 0));
  names.insert(names.end(), stored.begin() + std::clamp<int64_t>(-offset, 0, std::ssize(stored)),
               stored.end());
  return names;
}

absl::Status ObjectLayout::CheckIsSettled() const {
  const Schema& schema = dataset_.schema;
  if (keys_ == nullptr && is_told_) {
    return absl::NotFoundError(absl::StrCat("its first records have no ", Quoted(boxes_), "; ",
                                            schema.first.keys,
                                            "; set decoder.box_field_key to one of them"));
  }
  if (keys_ == nullptr) {
    return absl::NotFoundError(absl::StrCat(
        "its first records have no ", kModelGardenKeys.boxes, " or ", kTfdsKeys.boxes, "; ",
        schema.first.keys, "; mark the source `unlabeled: true`, name the boxes' field as ",
        "decoder.box_field_key, or give the dataset `decoder: {}` to search further"));
  }
  if (keys_ != &kModelGardenKeys && !box_format()) {
    return Invalid(
        "nothing tells the order and scale of the numbers in ", Quoted(keys_->boxes),
        "; say what they are, as in `decoder: {box_format: xywh}` for COCO's left, top, ",
        "width and height, or xyxy for two corners; normalized_xywh and the like are ",
        "for shares of the image");
  }
  if (!is_told_) return absl::OkStatus();
  if (dataset_.spec.decoder().class_field_key().empty() && FindBeside(kClassFields).size() > 1) {
    return Invalid(QuotedList(FindBeside(kClassFields)), " may all hold the objects' classes; ",
                   "set decoder.class_field_key to one of them");
  }
  if (!schema.fields.contains(classes_) && !schema.fields.contains(class_names_)) {
    return absl::NotFoundError(absl::StrCat("its first records have no ", Quoted(classes_), "; ",
                                            schema.first.keys,
                                            "; set decoder.class_field_key to one of them"));
  }
  if (classes_ == class_names_ && !schema.label_map) {
    return Invalid(Quoted(classes_), " holds names; set decoder.label_map to number them");
  }
  return absl::OkStatus();
}

}  // namespace ladle
