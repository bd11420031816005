// Chooses the records that a page shows, within a budget of images.

#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/tools/review/tally.h"

namespace ladle {

// A record, with the confidence of the label for which it is shown.
struct Example {
  float confidence = 0;
  int64_t index = 0;
  // In the older version, for a record that has changed class.
  float old_confidence = 0;

  auto operator<=>(const Example&) const = default;
};

// Keeps the few most or least confident of any number of examples.
class Extremes {
 public:
  enum class End { kMost, kLeast };
  Extremes(End end, size_t count) : order_{end}, count_(count) {}

  void Offer(const Example& example);
  // The most extreme first.
  std::vector<Example> Sorted() const;

 private:
  struct Order {
    bool operator()(const Example& a, const Example& b) const {
      return end == End::kMost ? b < a : a < b;
    }
    End end;
  };

  Order order_;
  size_t count_;
  // The least extreme is on top.
  std::vector<Example> heap_;
};

// The most and the least confident examples of each class. If the budget cannot give every class a
// few, it goes to the largest classes and to the least confident ones.
class ClassGallery {
 public:
  struct Ends {
    Extremes most;
    Extremes least;
  };

  // If `only` has any classes, they share the whole budget.
  ClassGallery(const Tally& tally, std::span<const int> only, int64_t max_images);

  // Call this for each label that the tally has counted.
  void Offer(TopLabel label, int64_t index);

  // Null if the class has no examples.
  const Ends* Of(int label) const;

 private:
  // By class: a place in `ends_`, or -1.
  std::vector<int> places_;
  std::vector<Ends> ends_;
};

struct ShownFlow {
  Flow flow;
  // Those that the newer version is surest of.
  std::vector<Example> examples;
};

// Calls its argument with each record's changes of class. It may also give those that are none.
using OfferChange = absl::FunctionRef<void(int64_t record, TopLabel was, TopLabel is)>;
using ListChanges = absl::FunctionRef<void(OfferChange)>;

// The largest of `flows`, as many as the budget has images for. If `only` has any classes, just
// those into or out of them.
std::vector<ShownFlow> PickChanges(ListChanges list_changes, std::span<const Flow> flows,
                                   std::span<const int> only, int64_t max_images);

}  // namespace ladle
