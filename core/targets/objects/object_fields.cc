#include "core/targets/objects/object_fields.h"

#include <algorithm>
#include <array>
#include <optional>

#include "core/base/status.h"
#include "core/base/thread_scratch.h"
#include "core/targets/image_info.h"
#include "core/targets/objects/box_format.h"
#include "core/targets/objects/masks.h"

namespace ladle {
namespace {

// In the order of ObjectFields().
enum Place {
  kBoxes,
  kClasses,
  kArea,
  kIsCrowd,
  kScores,
  kObjectIndex,
  kNumObjects,
  kImageInfo,
  kTransform,
  // The fields from here on are there only if the config asks for them.
  kFirstOptional
};

template <size_t kCount>
std::array<float, kCount> Floats(const double (&values)[kCount]) {  // NOLINT(*-c-arrays): deduced.
  std::array<float, kCount> floats;
  std::ranges::copy(values, floats.begin());
  return floats;
}

template <typename T>
void Put(const T& value, uint8_t* to) {
  *reinterpret_cast<T*>(to) = value;
}

// All that the row would hold if it had room, in its order.
std::vector<Scene::Object> ObjectsOfRow(const v1::Detection& detection,
                                        std::span<const StoredObject> stored, const Scene& scene) {
  if (!detection.source_coordinates()) return scene.objects();
  std::vector<Scene::Object> objects;
  for (int i = 0; i < std::ssize(stored); ++i) {
    if (stored[i].is_wanted) objects.push_back({i, stored[i].box});
  }
  return objects;
}

absl::Status WriteMasks(const v1::Pipeline& spec, const v1::ObjectDecoder& decoder,
                        std::span<const StoredObject> stored, const DrawnImage& drawn,
                        const Scene& scene, std::span<const Scene::Object> delivered, uint8_t* to) {
  const v1::Detection& detection = spec.detection();
  thread_local ThreadScratch<MaskReader> scratch;
  MaskReader& reader = scratch.get();
  std::span<const Scene::Move> edits;
  if (!detection.source_coordinates()) edits = scene.moves();
  const std::vector<Scene::Move> moves = drawn.MovesBefore(edits);
  const int side = detection.mask_crop_size();
  const size_t elements = (side > 0 ? Size{side, side} : scene.size()).pixels();
  auto* crops = reinterpret_cast<float*>(to);
  std::optional<TracedGrid> pixels;
  if (side == 0 && !delivered.empty()) {
    const bool by_corner = detection.nearest() == v1::Segmentation::NEAREST_CORNER;
    pixels = TracedGrid::OfPixels(scene.size(), moves, drawn.size,
                                  by_corner ? Rounding::kCorner : Rounding::kAtTheEnd);
  }

  size_t slot = 0;
  for (int number = 0; number < std::ssize(stored); ++number) {
    if (!stored[number].is_wanted) continue;
    // Even if it was cropped away, since whether a record is bad never depends on the crop.
    LADLE_RETURN_IF_ERROR(At(absl::StrCat("mask ", number),
                             reader.Open(stored[number].mask, drawn.size, MaskThreshold(decoder))));
    if (slot == delivered.size() || delivered[slot].number != number) continue;
    if (pixels) {
      reader.SampleNearest(*pixels, to + slot * elements);
    } else {
      reader.SampleLinear(TracedGrid::OfBox(delivered[slot].box, side, moves, drawn.size),
                          crops + slot * elements);
    }
    ++slot;
  }
  const size_t end = ObjectSlots(detection) * elements;
  if (side > 0) {
    std::fill(crops + slot * elements, crops + end, -1.0F);
  } else if (!spec.has_pad_batch()) {
    std::fill(to + slot * elements, to + end, 0);
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<NamedField> ObjectFields(const v1::Pipeline& spec, Size view) {
  const v1::Detection& detection = spec.detection();
  const int64_t slots = ObjectSlots(detection);
  std::vector<NamedField> fields = {{"boxes", {v1::DATA_TYPE_FLOAT32, {slots, 4}}},
                                    {"classes", {v1::DATA_TYPE_INT64, {slots}}},
                                    {"area", {v1::DATA_TYPE_FLOAT32, {slots}}},
                                    {"is_crowd", {v1::DATA_TYPE_BOOL, {slots}}},
                                    {"scores", {v1::DATA_TYPE_FLOAT32, {slots}}},
                                    {"object_index", {v1::DATA_TYPE_INT64, {slots}}},
                                    {"num_objects", {v1::DATA_TYPE_INT64, {}}},
                                    {"image_info", ImageInfoField()},
                                    {"transform", TransformField()}};
  if (detection.has_max_num_instances())
    fields.push_back({"num_dropped", {v1::DATA_TYPE_INT64, {}}});
  if (const int side = detection.mask_crop_size(); side > 0) {
    fields.push_back({"masks", {v1::DATA_TYPE_FLOAT32, {slots, side, side}}});
  } else if (detection.include_mask()) {
    fields.push_back({"masks", {v1::DATA_TYPE_UINT8, {slots, view.height, view.width}}});
    if (spec.has_pad_batch()) fields.back().row.padded_axes = {0};
  }
  return fields;
}

absl::Status WriteObjects(const v1::Pipeline& spec, const v1::ObjectDecoder& decoder,
                          std::span<const StoredObject> stored, const DrawnImage& drawn,
                          const Scene& scene, std::span<uint8_t* const> rows) {
  const v1::Detection& detection = spec.detection();
  const size_t slots = ObjectSlots(detection);
  std::vector<Scene::Object> delivered = ObjectsOfRow(detection, stored, scene);
  const int64_t dropped = delivered.size() - std::min(delivered.size(), slots);
  delivered.resize(delivered.size() - dropped);
  if (detection.has_max_num_instances()) Put(dropped, rows[kFirstOptional]);
  const Size whole = detection.source_coordinates() ? scene.image() : scene.size();
  const Scene::Object no_place = {-1, {-1, -1, -1, -1}};
  const StoredObject no_object = {.box = {}, .class_id = -1, .area = -1, .score = -1};
  for (size_t slot = 0; slot < slots; ++slot) {
    const auto& [number, box] = slot < delivered.size() ? delivered[slot] : no_place;
    const StoredObject& object = number < 0 ? no_object : stored[number];
    const auto put = [&](Place place, auto value) {
      Put(value, rows[place] + slot * sizeof value);
    };
    const auto [a, b, c, d] =
        NumbersOf(box, number < 0 ? v1::BOX_FORMAT_YXYX : detection.box_format(), whole);
    put(kBoxes, Floats({a, b, c, d}));
    put(kClasses, object.class_id);
    put(kArea, object.area);
    put(kIsCrowd, object.is_crowd);
    put(kScores, object.score);
    put(kObjectIndex, int64_t{number});
  }
  Put<int64_t>(std::ssize(delivered), rows[kNumObjects]);
  Put(ImageInfoOf(scene), rows[kImageInfo]);
  Put(TransformOf(scene), rows[kTransform]);
  if (!detection.include_mask()) return absl::OkStatus();
  return WriteMasks(spec, decoder, stored, drawn, scene, delivered, rows.back());
}

}  // namespace ladle
