#include "core/formats/annotated/annotated_reader.h"

#include <algorithm>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "core/base/hash.h"
#include "core/base/random.h"
#include "core/base/status.h"
#include "core/data/class_scan.h"
#include "core/data/object_layout.h"
#include "core/data/shapes.h"
#include "core/formats/files/file_reader.h"
#include "core/storage/paths.h"
#include "ladle/v1/object_file.pb.h"

namespace ladle {
namespace {

constexpr std::string_view kIdKey = "image/source_id";
constexpr std::string_view kHeightKey = "image/height";
constexpr std::string_view kWidthKey = "image/width";
// Each number up to the largest class takes a name's memory.
constexpr int64_t kMaxCategoryId = 1 << 20;

// Which class each category has.
struct Classes {
  // Null if the object's category is not listed.
  const int* Find(const v1::AnnotatedObject& object) const {
    const auto in = [](const auto& map, const auto& key) {
      const auto found = map.find(key);
      return found == map.end() ? nullptr : &found->second;
    };
    return object.category_name().empty() ? in(by_id, object.category_id())
                                          : in(by_name, object.category_name());
  }

  ClassNames names;
  absl::flat_hash_map<int64_t, int> by_id = {};
  absl::flat_hash_map<std::string, int> by_name = {};
};

// Files list categories that they never use, such as Roboflow's first, and a list of classes need
// not have those.
std::set<std::string> UsedNames(const AnnotatedList& list) {
  std::set<std::string> used;
  v1::AnnotatedImage image;
  for (const AnnotatedList::Annotation& annotation : list.annotations) {
    if (!image.ParseFromString(annotation.serialised)) continue;
    for (const v1::AnnotatedObject& object : image.objects()) {
      if (!object.category_name().empty()) {
        used.emplace(object.category_name());
      } else if (const auto category = list.categories.find(object.category_id());
                 category != list.categories.end()) {
        used.insert(category->second);
      }
    }
  }
  return used;
}

absl::StatusOr<Classes> NumberCategories(const AnnotatedList& list, const Input& input) {
  Classes classes;
  if (!input.spec.classes_from().empty()) {
    LADLE_ASSIGN_OR_RETURN(classes.names, ListedClasses(input.spec, input.base, UsedNames(list)));
    for (int i = 0; const std::string& name : classes.names) classes.by_name[name] = i++;
    for (const auto& [id, name] : list.categories) {
      if (classes.by_name.contains(name)) classes.by_id[id] = classes.by_name.at(name);
    }
    return classes;
  }
  for (const auto& [id, name] : list.categories) {
    const int64_t number =
        input.spec.decoder().contiguous_classes() ? std::ssize(classes.names) : id;
    if (number < 0 || number > kMaxCategoryId) {
      return Invalid(input.paths[0], ": the id of ", Quoted(name), " is ", id, ", but a class is ",
                     "from 0 to ", kMaxCategoryId, "; set classes_from, or for COCO ",
                     "`decoder: {contiguous_classes: true}`");
    }
    classes.names.resize(number);
    classes.names.push_back(name);
    classes.by_id[id] = classes.by_name[name] = static_cast<int>(number);
  }
  return classes;
}

class AnnotatedReader final : public FileReader {
 public:
  static ReaderOrError Open(AnnotatedList list, bool apply_exif_orientation, const Input& input) {
    LADLE_ASSIGN_OR_RETURN(Classes classes, NumberCategories(list, input));
    LADLE_ASSIGN_OR_RETURN(Indexed indexed, Index(std::move(list.images), input));
    std::unique_ptr<AnnotatedReader> reader(
        new AnnotatedReader(std::move(indexed), std::move(list.annotations), std::move(classes)));
    reader->declarations_.apply_exif_orientation = apply_exif_orientation;
    return reader;
  }

  absl::StatusOr<const Record*> Read(int64_t index, Wanted wanted,
                                     ReadBuffer& buffer) const override {
    auto& record = buffer.Reuse<PlainRecord>();
    LADLE_RETURN_IF_ERROR(Fill(index, wanted, buffer, record));
    const AnnotatedList::Annotation& annotation = annotations_[index];
    record.AddBytes(kIdKey, annotation.id);
    const absl::Status added = AddAnnotation(annotation.serialised, record);
    if (!added.ok()) return annotation.path.empty() ? added : At(annotation.path, added);
    return &record;
  }

 private:
  AnnotatedReader(Indexed indexed, std::vector<AnnotatedList::Annotation> annotations,
                  Classes classes)
      : FileReader(std::move(indexed)),
        annotations_(std::move(annotations)),
        classes_(std::move(classes)) {
    declarations_.object_class_names[std::string(kTfdsKeys.classes)] = classes_.names;
    const uint64_t hash = HashAnnotations();
    const ObjectKeys& keys = kTfdsKeys;
    for (const std::string_view key :
         {keys.boxes, keys.classes, keys.class_names, keys.areas, keys.crowds, keys.scores,
          keys.masks, kObjectCountKey, kIdKey, kHeightKey, kWidthKey}) {
      manifest_.field_hashes[std::string(key)] = hash;
    }
    manifest_.files_hash = Scramble(manifest_.files_hash + hash);
  }

  uint64_t HashAnnotations() const {
    uint64_t hash = 0;
    for (const std::string& name : classes_.names) hash = Scramble(hash + Hash(name));
    // A sum does not depend on the map's order.
    for (const auto [id, number] : classes_.by_id) hash += Scramble(Scramble(id) + number);
    for (const AnnotatedList::Annotation& each : annotations_) {
      hash = Scramble(Scramble(hash + Hash(each.id)) + Hash(each.serialised));
    }
    return hash;
  }

  absl::Status AddAnnotation(std::string_view serialised, PlainRecord& record) const {
    v1::AnnotatedImage image;
    if (!image.ParseFromString(serialised)) return BadRecord("its annotations take over 2 GB");
    if (!image.fault().empty()) return BadRecord(image.fault());
    if (image.height() > 0 && image.width() > 0) {
      record.AddInteger(kHeightKey, image.height());
      record.AddInteger(kWidthKey, image.width());
    }
    using Object = v1::AnnotatedObject;
    const auto& objects = image.objects();
    const ObjectKeys& keys = kTfdsKeys;
    record.AddInteger(kObjectCountKey, objects.size());
    for (const std::string_view key : {keys.boxes, keys.classes, keys.class_names, keys.crowds}) {
      record.AddField(key);
    }
    const bool has_areas = std::ranges::all_of(objects, &Object::has_area);
    const bool has_scores = std::ranges::any_of(objects, &Object::has_score);
    const bool has_masks = !std::ranges::all_of(objects, [](auto& o) { return o.shape().empty(); });
    for (const Object& object : objects) {
      const int* number = classes_.Find(object);
      if (number == nullptr) {
        return BadRecord(absl::StrCat("an object is of class ", object.category_id(),
                                      ", which is none of the dataset's ", classes_.by_id.size()));
      }
      for (const double value : object.box()) record.AddFloat(keys.boxes, value);
      record.AddInteger(keys.classes, *number);
      record.AddBytes(keys.class_names, classes_.names[*number]);
      record.AddInteger(keys.crowds, object.is_crowd() ? 1 : 0);
      if (has_areas) record.AddFloat(keys.areas, object.area());
      if (has_scores) record.AddFloat(keys.scores, object.has_score() ? object.score() : 1);
      if (!has_masks) continue;
      record.AddBytes(keys.masks, object.shape().empty()
                                      ? ""
                                      : record.Keep(absl::StrCat(kShapeMark, object.shape())));
    }
    return absl::OkStatus();
  }

  const std::vector<AnnotatedList::Annotation> annotations_;
  const Classes classes_;
};

}  // namespace

void AnnotatedList::Add(const std::string& folder, std::string name, Annotation annotation) {
  const std::string_view start =
      name.starts_with('/') || IsBucketPath(name) ? std::string_view() : folder;
  if (images.origins.empty() || images.origins.back().folder != start) {
    images.origins.push_back({.folder = std::string(start)});
  }
  images.files.push_back(
      {.name = std::move(name), .origin = static_cast<int>(images.origins.size()) - 1});
  annotations.push_back(std::move(annotation));
}

void AnnotatedList::AskAboutMissingObjects(std::string_view cause) {
  images.questions.push_back(
      {absl::StrCat(cause, "; if the images are meant to have no labels, mark the source ",
                    "`unlabeled: true`"),
       /*is_about_labels=*/true});
}

ReaderOrError OpenAnnotated(AnnotatedList list, bool apply_exif_orientation, const Input& input) {
  if (list.annotations.empty()) return Invalid(input.paths[0], ": it lists no image");
  // The labels of such a dataset are its masks.
  if (!input.spec.mask_path().empty()) {
    std::erase_if(list.images.questions, [](auto& question) { return question.is_about_labels; });
  }
  return AnnotatedReader::Open(std::move(list), apply_exif_orientation, input);
}

}  // namespace ladle
