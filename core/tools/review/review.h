#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/labels/label_version.h"
#include "core/tools/review/tally.h"

namespace ladle {

// A label version that is being looked at, and what has changed since any older one. The printed
// report and the page are both made from this.
struct Review {
  struct Version {
    std::string name;
    std::shared_ptr<const LabelVersion> labels;
    Tally tally;
  };

  // Empty if the class has no name.
  std::string_view NameOf(int label) const {
    return label < std::ssize(class_names) ? class_names[label] : std::string_view();
  }

  // What the tallies and the changes count.
  struct Unit {
    std::string_view one;
    std::string_view many;
  };
  Unit unit() const {
    const v1::LabelKind kind = version.labels->format().kind;
    if (kind == v1::LABEL_KIND_BOXES) return {"box", "boxes"};
    return kind == v1::LABEL_KIND_MASKS ? Unit{"pixel", "pixels"} : Unit{"record", "records"};
  }

  // A class that a record shows, and the class that it has there in the older version, if that is
  // another one.
  struct Sighting {
    int64_t record = 0;
    TopLabel is = {};
    TopLabel was = {};
  };

  std::string dataset;
  Version version;
  std::vector<std::string> class_names = {};
  // These two are set together.
  std::optional<Version> older = {};
  Changes changes = {};
  // A page chooses its images from these if the rows are variable. A record has at most one of the
  // first for each class, and one of the second for each flow.
  std::vector<Sighting> of_classes = {};
  std::vector<Sighting> of_changes = {};
};

}  // namespace ladle
