// The two kinds of text in a YOLO dataset.

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "ladle/v1/object_file.pb.h"

namespace ladle {

// What a `data.yaml` says.
struct YoloConfig {
  // Errors name `origin` and the line.
  static absl::StatusOr<YoloConfig> Parse(const std::string& text, std::string_view origin);

  std::string path;
  // The folders, or lists of images, of each.
  std::map<std::string, std::vector<std::string>> splits;
  std::map<int64_t, std::string> names;
  // Whether keypoints follow each box, which would otherwise pass for a polygon.
  bool has_keypoints = false;
};

// One image's objects, with boxes as centre and size in shares of the image. `confidences` has a
// number for each row. What is wrong with the text is left as the result's `fault`.
v1::AnnotatedImage ParseYoloLabels(std::string_view text,
                                   std::optional<std::string_view> confidences, bool has_keypoints);

}  // namespace ladle
