#include "core/batch/batch_padding.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <vector>

#include "core/base/status.h"
#include "core/kernels/copy.h"
#include "core/pipeline/pad_batch.h"
#include "core/targets/objects/object_fields.h"

namespace ladle {
namespace {

// One draw of one row. An evaluation's padding has no size, and so becomes all fill.
struct Item {
  Size size;
  // Set if only so many of its planes have been written.
  std::optional<size_t> slots;
  // One pixel of the padding as the field stores it, channel after channel.
  alignas(double) std::array<uint8_t, kChannels * sizeof(double)> fill = {};
};

// Repeats the `unit` bytes of `pattern`.
void Repeat(const uint8_t* pattern, size_t unit, uint8_t* begin, const uint8_t* end) {
  const size_t bytes = end - begin;
  if (bytes == 0) return;
  if (unit == 1) {
    std::memset(begin, *pattern, bytes);
    return;
  }
  std::memcpy(begin, pattern, unit);
  for (size_t done = unit; done < bytes; done *= 2) {
    std::memcpy(begin + done, begin, std::min(done, bytes - done));
  }
}

// `extents` has the new length of each of the field's `padded_axes`, which end with the height and
// the width. If `has_channels`, each plane has its own part of the fill.
void Spread(std::span<const Item> items, std::span<const int> extents, bool has_channels,
            Field& field) {
  const size_t room = field.bytes() / items.size();
  size_t pixel = field.element_bytes();
  if (field.padded_axes.back() + 1 < std::ssize(field.shape)) pixel *= field.shape.back();
  for (size_t i = 0; i < extents.size(); ++i) field.shape[field.padded_axes[i]] = extents[i];
  const Size to = {extents[extents.size() - 2], extents.back()};
  const size_t planes = field.bytes() / items.size() / (to.pixels() * pixel);
  for (size_t i = 0; i < items.size(); ++i) {
    const auto [height, width] = items[i].size;
    const size_t written = items[i].slots.value_or(planes);
    const auto place = [&](size_t plane, size_t y) {
      return field.data.get() + ((i * planes + plane) * to.height + y) * to.width * pixel;
    };
    const size_t line_bytes = width * pixel;
    const auto from = [&](size_t line) { return field.data.get() + i * room + line * line_bytes; };
    const auto into = [&](size_t line) { return place(line / height, line % height); };
    // Each line moves further forward than the one before. So that none is overwritten before it
    // has moved, those that move back go first to last, and the others last to first.
    size_t first = 0;
    size_t end = written * height;
    for (; first < end && into(first) <= from(first); ++first) {
      std::memmove(into(first), from(first), line_bytes);
    }
    while (end-- > first) std::memmove(into(end), from(end), line_bytes);
    for (size_t plane = 0; plane < planes; ++plane) {
      const uint8_t* fill = items[i].fill.data() + (has_channels ? plane * pixel : 0);
      const int lines = plane < written ? height : 0;
      for (int y = 0; width < to.width && y < lines; ++y) {
        Repeat(fill, pixel, place(plane, y) + line_bytes, place(plane, y + 1));
      }
      Repeat(fill, pixel, place(plane, lines), place(plane + 1, 0));
    }
  }
}

// Tells each item how many slots it uses, and returns how many the batch needs. That is at least
// one, since an array without elements is a trap for a trainer's reductions.
int CountSlots(const Field& num_objects, std::span<Item> items) {
  const std::span<int64_t> counts = num_objects.As<int64_t>();
  for (size_t i = 0; i < items.size(); ++i) items[i].slots = counts[i];
  return std::max<int>(std::ranges::max(counts), 1);
}

}  // namespace

absl::Status PadToLargest(const Pipeline& pipeline, const BatchLayout& layout,
                          absl::FunctionRef<TensorFormat(const ViewTree::Node&, int row)> format_of,
                          Batch& batch) {
  LADLE_ASSIGN_OR_RETURN(const PadBatch padding, PadBatch::Read(pipeline.spec().pad_batch()));
  ImageBuffer buffer;
  const MutableImageView colour = buffer.Reset({1, 1});
  Fill(padding.fill, colour);
  for (int number = 0; const BatchLayout::Image& image : layout.images) {
    const std::span<int32_t> told = batch.fields.at(SizeFieldOf(image.name)).As<int32_t>();
    std::vector<Item> items(told.size() / 2);
    Size largest;
    for (int row = 0; row < layout.rows; ++row) {
      const Row& made = batch.rows[row];
      for (const ViewTree::Node& view : pipeline.sources()[std::max(made.source, 0)].tree.nodes) {
        if (view.field != image.name) continue;
        const size_t i = image.slots[row] * std::max<size_t>(view.count, 1) + view.draw;
        const Size size = made.valid() ? made.sizes.at({view.field, view.draw}) : Size();
        items[i].size = size;
        ConvertToTensor(colour, format_of(view, row), items[i].fill.data());
        told[2 * i] = size.height;
        told[2 * i + 1] = size.width;
        largest = {std::max(largest.height, size.height), std::max(largest.width, size.width)};
      }
    }
    const Size to = padding.Around(largest);
    Spread(items, std::array{to.height, to.width}, /*has_channels=*/true,
           batch.fields.at(image.name));
    for (const BatchLayout::Column& column : layout.columns) {
      if (column.image != number || !column.pixel_padding) continue;
      // Little-endian, so this serves an integer of any width.
      const int64_t value = *column.pixel_padding;
      std::vector<Item> parts = items;
      for (Item& part : parts) std::memcpy(part.fill.data(), &value, sizeof value);
      std::vector<int> extents = {to.height, to.width};
      if (column.field.padded_axes.size() > extents.size()) {
        const std::string counts = ObjectFieldOf(pipeline.spec(), image.name, "num_objects");
        extents.insert(extents.begin(), CountSlots(batch.fields.at(counts), parts));
      }
      Spread(parts, extents, /*has_channels=*/false, batch.fields.at(column.name));
    }
    ++number;
  }
  return absl::OkStatus();
}

}  // namespace ladle
