#include "core/formats/coco/coco_json.h"

#include <simdjson.h>

#include <cmath>
#include <optional>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/numbers.h"
#include "core/base/status.h"
#include "core/codec/limits.h"
#include "core/formats/annotated/polygons.h"
#include "core/formats/coco/json_lists.h"

namespace ladle {
namespace {

using simdjson::dom::array;
using simdjson::dom::element;
using simdjson::dom::object;

// Empty if the member is absent or null.
std::optional<element> Member(object item, std::string_view key) {
  element value;
  if (item[key].get(value) != simdjson::SUCCESS || value.is_null()) return std::nullopt;
  return value;
}

template <typename T>
std::optional<T> As(std::optional<element> value) {
  T result;
  if (!value || value->get(result) != simdjson::SUCCESS) return std::nullopt;
  return result;
}

// Some tools write numbers as text.
std::optional<double> NumberOf(std::optional<element> value) {
  if (const auto number = As<double>(value)) return number;
  if (const auto truth = As<bool>(value)) return *truth ? 1 : 0;
  double number = 0;
  const auto text = As<std::string_view>(value);
  if (!text || !absl::SimpleAtod(*text, &number) || !std::isfinite(number)) return std::nullopt;
  return number;
}

std::optional<int64_t> WholeNumberOf(std::optional<element> value) {
  if (const auto whole = As<int64_t>(value)) return whole;
  const std::optional<double> number = NumberOf(value);
  if (!number || *number != std::floor(*number) || std::abs(*number) > 0x1p53) return std::nullopt;
  return static_cast<int64_t>(*number);
}

// An id is a number or text. Empty if it is neither.
std::string IdOf(std::optional<element> value) {
  if (const auto text = As<std::string_view>(value)) return std::string(*text);
  if (const auto large = As<uint64_t>(value)) return absl::StrCat(*large);
  const std::optional<int64_t> number = WholeNumberOf(value);
  return number ? absl::StrCat(*number) : "";
}

// 0 unless it is a number that could be a side.
int SideOf(std::optional<element> value) {
  const int64_t side = WholeNumberOf(value).value_or(0);
  return side > 0 && side <= kMaxImageSide ? static_cast<int>(side) : 0;
}

bool ReadNumbers(std::optional<element> value, std::vector<double>& numbers) {
  numbers.clear();
  const std::optional<array> list = As<array>(value);
  if (!list) return false;
  for (const element item : *list) {
    const std::optional<double> number = NumberOf(item);
    if (!number) return false;
    numbers.push_back(*number);
  }
  return true;
}

// Each character, less 48, has five bits of a number, lowest first, and a sixth that says that more
// follow. The number's last bit is its sign. From the fourth on, it is the difference from the run
// two before.
bool AddPackedRuns(std::string_view text, v1::ObjectShape& shape) {
  constexpr int kBits = 5;
  constexpr int kMaxBits = 40;
  int64_t run = 0;
  int bits = 0;
  for (const char letter : text) {
    const int digit = letter - '0';
    if (digit < 0 || digit >= 2 << kBits || bits == kMaxBits) return false;
    run += int64_t{digit % (1 << kBits)} << bits;
    bits += kBits;
    if (digit >= 1 << kBits) continue;
    if (run >= int64_t{1} << (bits - 1)) run -= int64_t{1} << bits;
    if (shape.runs_size() > 2) run += shape.runs(shape.runs_size() - 2);
    if (run < 0 || run > kMaxImagePixels) return false;
    shape.add_runs(static_cast<uint32_t>(run));
    run = bits = 0;
  }
  return bits == 0;
}

bool AddRuns(object encoded, std::vector<double>& numbers, v1::ObjectShape& shape) {
  const std::optional<array> size = As<array>(Member(encoded, "size"));
  if (!size || size->size() != 2) return false;
  shape.set_height(SideOf(size->at(0).value_unsafe()));
  shape.set_width(SideOf(size->at(1).value_unsafe()));
  const std::optional<element> counts = Member(encoded, "counts");
  if (const auto packed = As<std::string_view>(counts)) {
    return !packed->empty() && AddPackedRuns(*packed, shape);
  }
  if (!ReadNumbers(counts, numbers)) return false;
  for (const double run : numbers) {
    if (run < 0 || run > kMaxImagePixels || run != std::floor(run)) return false;
    shape.add_runs(static_cast<uint32_t>(run));
  }
  return !numbers.empty();
}

class CocoParser {
 public:
  absl::Status Visit(std::string_view list, std::string_view text, uint64_t offset) {
    has_images_ |= list == "images";
    if (list == "annotations") index_.set_lists_annotations(true);
    const auto add = list == "annotations"  ? &CocoParser::AddAnnotation
                     : list == "images"     ? &CocoParser::AddImage
                     : list == "categories" ? &CocoParser::AddCategory
                                            : nullptr;
    if (add == nullptr || text.empty()) return absl::OkStatus();
    object item;
    const simdjson::error_code error = json_.parse(text.data(), text.size()).get(item);
    if (error == simdjson::MEMALLOC) return OutOfMemory();
    absl::Status added = error == simdjson::SUCCESS
                             ? (this->*add)(item)
                             : Invalid("it is no JSON object: ", error_message(error));
    if (added.ok()) return added;
    return At(absl::StrCat("byte ", offset, ", in ", Quoted(list), ": ", Quoted(text)), added);
  }

  absl::StatusOr<v1::AnnotationIndex> Finish() && {
    if (!has_images_) return Invalid("it has no list 'images', so it is no COCO file");
    for (v1::AnnotationIndex::Image& image : *index_.mutable_images()) {
      // Each is freed once it is copied.
      image.mutable_annotation()->append(by_image_.extract(image.id()).mapped().objects);
    }
    for (const auto& [id, orphans] : by_image_) {
      index_.set_num_orphans(index_.num_orphans() + orphans.count);
    }
    return std::move(index_);
  }

 private:
  // Annotations may come before their images, and in any order.
  struct Gathered {
    bool is_listed = false;
    int64_t count = 0;
    // A serialised AnnotatedImage for each, one after another.
    std::string objects;
  };

  absl::Status AddImage(object item) {
    v1::AnnotationIndex::Image& image = *index_.add_images();
    image.set_id(IdOf(Member(item, "id")));
    if (image.id().empty()) return Invalid("it has no id");
    if (std::exchange(by_image_[image.id()].is_listed, true)) {
      return Invalid("an earlier image has the same id");
    }
    std::string_view name = As<std::string_view>(Member(item, "file_name")).value_or("");
    if (name.empty()) {
      // LVIS has only an address, which ends with the image's folder in COCO and its name.
      name = As<std::string_view>(Member(item, "coco_url")).value_or("");
      name.remove_prefix(name.substr(0, name.rfind('/')).rfind('/') + 1);
    }
    image.set_file_name(name);
    v1::AnnotatedImage size;
    size.set_height(SideOf(Member(item, "height")));
    size.set_width(SideOf(Member(item, "width")));
    image.set_annotation(size.SerializeAsString());
    return absl::OkStatus();
  }

  absl::Status AddCategory(object item) {
    const std::optional<int64_t> id = WholeNumberOf(Member(item, "id"));
    if (!id) return Invalid("its id is no whole number");
    if (!category_ids_.insert(*id).second) return Invalid("an earlier category has the same id");
    v1::AnnotationIndex::Category& category = *index_.add_categories();
    category.set_id(*id);
    category.set_name(IdOf(Member(item, "name")));
    if (category.name().empty()) category.set_name(absl::StrCat(*id));
    return absl::OkStatus();
  }

  absl::Status AddAnnotation(object item) {
    const std::string image_id = IdOf(Member(item, "image_id"));
    if (image_id.empty()) return Invalid("it has no image_id");
    one_.Clear();
    if (const std::string_view fault = ReadObject(item, *one_.add_objects()); !fault.empty()) {
      one_.Clear();
      one_.set_fault(absl::StrCat("annotation ", Quoted(IdOf(Member(item, "id"))), ": ", fault));
    }
    Gathered& gathered = by_image_[image_id];
    ++gathered.count;
    return one_.AppendToString(&gathered.objects) ? absl::OkStatus() : Invalid("it is too large");
  }

  // Returns what is wrong with it, if anything.
  std::string_view ReadObject(object item, v1::AnnotatedObject& to) {
    if (!ReadNumbers(Member(item, "bbox"), numbers_) || numbers_.size() != 4) {
      return "its bbox is not a list of four numbers";
    }
    to.mutable_box()->Assign(numbers_.begin(), numbers_.end());
    const std::optional<int64_t> category = WholeNumberOf(Member(item, "category_id"));
    if (!category) return "its category_id is no whole number";
    to.set_category_id(*category);
    to.set_is_crowd(NumberOf(Member(item, "iscrowd")).value_or(0) != 0);
    if (const auto area = NumberOf(Member(item, "area"))) to.set_area(static_cast<float>(*area));
    if (const auto score = NumberOf(Member(item, "score")))
      to.set_score(static_cast<float>(*score));
    if (const std::optional<element> segmentation = Member(item, "segmentation")) {
      shape_.Clear();
      // This stops only the pipelines that read masks.
      if (!ReadShape(*segmentation)) {
        shape_.Clear();
        shape_.set_fault("its segmentation is neither a list of polygons nor sound run lengths");
      }
      to.set_shape(shape_.SerializeAsString());
    }
    return "";
  }

  bool ReadShape(element segmentation) {
    if (const std::optional<object> runs = As<object>(segmentation)) {
      return AddRuns(*runs, numbers_, shape_);
    }
    const std::optional<array> polygons = As<array>(segmentation);
    if (!polygons) return false;
    for (const element polygon : *polygons) {
      if (!ReadNumbers(polygon, numbers_)) return false;
      // Tools that draw only boxes write [] or [[]], which is no mask rather than an empty one.
      if (!numbers_.empty() && !AddPolygon(numbers_, shape_)) return false;
    }
    return true;
  }

  v1::AnnotationIndex index_;
  bool has_images_ = false;
  absl::flat_hash_map<std::string, Gathered> by_image_;
  std::set<int64_t> category_ids_;
  // These keep their memory from one item to the next.
  simdjson::dom::parser json_;
  v1::AnnotatedImage one_;
  v1::ObjectShape shape_;
  std::vector<double> numbers_;
};

}  // namespace

absl::StatusOr<v1::AnnotationIndex> ParseCocoJson(
    absl::FunctionRef<absl::StatusOr<std::string_view>()> next) {
  CocoParser parser;
  JsonLists lists(std::bind_front(&CocoParser::Visit, &parser));
  for (;;) {
    LADLE_ASSIGN_OR_RETURN(const std::string_view piece, next());
    if (piece.empty()) break;
    LADLE_RETURN_IF_ERROR(lists.Add(piece));
  }
  LADLE_RETURN_IF_ERROR(lists.Finish());
  return std::move(parser).Finish();
}

}  // namespace ladle
