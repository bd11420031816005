// The page of `ladle labels show --html`. It knows nothing of label versions: any kind of label
// that has classes and confidences can fill in a Page and draw its own Pictures.

#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/tools/review/gallery.h"

namespace ladle {

struct Page {
  struct Histogram {
    std::string name;
    std::array<int64_t, kConfidenceBins> counts;
  };
  struct Class {
    int label = 0;
    std::string name;
    LabelCount labels;
    // In the older version, if there is one.
    std::optional<int64_t> old_count = {};
    // As in CSS, if the pictures show the class by a colour.
    std::string colour = {};
    std::vector<Example> most = {};
    std::vector<Example> least = {};
  };
  struct Change {
    ShownFlow shown;
    std::string from_name;
    std::string to_name;
  };

  // The index of each record that is shown, once and in rising order.
  std::vector<int64_t> Records() const;

  std::string title;
  // What one and many of the things are called that it counts. Only a record can be given a class.
  std::array<std::string_view, 2> unit = {"record", "records"};
  // What each figure is, and its value.
  std::vector<std::pair<std::string, double>> figures = {};
  // The version's, and then any older one's.
  std::vector<Histogram> histograms = {};
  std::vector<Class> classes = {};
  std::vector<Change> changes = {};
  // Sentences on what is left out of those two.
  std::string note_on_classes = {};
  std::string note_on_changes = {};
};

struct Picture {
  std::string key;
  // One of these two is empty.
  std::string jpeg = {};
  std::string error = {};
};
// By record.
using Pictures = std::map<int64_t, Picture>;

// One file that needs no other, and may reach no network. Text may be any bytes.
std::string ToHtml(const Page& page, const Pictures& pictures);

}  // namespace ladle
