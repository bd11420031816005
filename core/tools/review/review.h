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

  std::string dataset;
  Version version;
  std::vector<std::string> class_names = {};
  // These two are set together.
  std::optional<Version> older = {};
  Changes changes = {};
};

}  // namespace ladle
