#include "core/formats/voc/voc_xml.h"

#include <cmath>
#include <pugixml.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "core/base/status.h"
#include "core/codec/limits.h"
#include "core/data/text_table.h"

namespace ladle {
namespace {

std::string_view TextOf(pugi::xml_node node, const char* child) {
  return absl::StripAsciiWhitespace(node.child_value(child));
}

// 0 unless it is a number that could be a side.
int SideOf(pugi::xml_node size, const char* child) {
  const int64_t side = ParseWholeNumber(TextOf(size, child)).value_or(0);
  return side > 0 && side <= kMaxImageSide ? static_cast<int>(side) : 0;
}

// A person's head and hands have boxes too, but inside a <part> of their own.
absl::Status ReadObject(pugi::xml_node node, int corners_from, v1::AnnotatedObject& object) {
  object.set_category_name(TextOf(node, "name"));
  if (object.category_name().empty()) return Invalid("it has no <name>");
  object.set_is_crowd(node.child("difficult").text().as_bool());
  for (const char* side : {"xmin", "ymin", "xmax", "ymax"}) {
    const std::string_view text = TextOf(node.child("bndbox"), side);
    if (text.empty()) return Invalid("it has no <bndbox> with <", side, ">");
    double value = 0;
    if (!absl::SimpleAtod(text, &value) || !std::isfinite(value)) {
      return Invalid("its <", side, "> is ", Quoted(text), ", which is no number");
    }
    object.add_box(object.box_size() < 2 ? value - corners_from : value);
  }
  return absl::OkStatus();
}

absl::Status ReadImage(std::string_view text, int corners_from, v1::AnnotatedImage& image) {
  pugi::xml_document document;
  const pugi::xml_parse_result parsed =
      document.load_buffer(text.data(), text.size(), pugi::parse_default | pugi::parse_trim_pcdata);
  if (!parsed) return Invalid("byte ", parsed.offset, ": it is no XML: ", parsed.description());
  const pugi::xml_node root = document.child("annotation");
  if (root.empty()) return Invalid("it has no <annotation>");
  image.set_height(SideOf(root.child("size"), "height"));
  image.set_width(SideOf(root.child("size"), "width"));
  for (const pugi::xml_node node : root.children("object")) {
    const absl::Status read = ReadObject(node, corners_from, *image.add_objects());
    if (!read.ok()) return At(absl::StrCat("object ", image.objects_size() - 1), read);
  }
  return absl::OkStatus();
}

}  // namespace

v1::AnnotatedImage ParseVocXml(std::string_view text, int corners_from) {
  v1::AnnotatedImage image;
  if (const absl::Status read = ReadImage(text, corners_from, image); !read.ok()) {
    image.Clear();
    image.set_fault(read.message());
  }
  return image;
}

}  // namespace ladle
