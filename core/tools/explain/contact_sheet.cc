#include "core/tools/explain/contact_sheet.h"

#include <algorithm>
#include <opencv2/imgproc.hpp>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "core/base/status.h"
#include "core/kernels/copy.h"
#include "core/kernels/resize.h"
#include "core/labels/image_classes.h"
#include "core/tools/explain/inspector.h"
#include "core/tools/explain/row_mask.h"
#include "core/tools/pack/encode.h"

namespace ladle {
namespace {

constexpr int kColumns = 8;
constexpr int kTileSide = 224;
constexpr int kGap = 6;
constexpr int kLineHeight = 14;
constexpr size_t kMaxLines = 24;
constexpr int kFont = cv::FONT_HERSHEY_SIMPLEX;
constexpr double kFontScale = 0.38;

struct Tile {
  ImageBuffer buffer;
  ImageView picture;
  std::vector<std::string> lines;

  void Show(ImageView source, std::span<const ShownObject> objects) {
    const int longer = std::max(source.size.height, source.size.width);
    const auto scaled = [longer](int side) { return std::max(1, side * kTileSide / longer); };
    const MutableImageView fitted =
        buffer.Reset({scaled(source.size.height), scaled(source.size.width)});
    // Small images keep their pixels sharp.
    Resize(source, fitted,
           {.filter = 2 * longer <= kTileSide ? Filter::kNearest : Filter::kLinear});
    DrawObjects(objects, source.size, fitted);
    picture = fitted;
  }

  // Wraps at spaces.
  void Say(std::string_view text) {
    lines.emplace_back();
    for (const std::string_view word : absl::StrSplit(text, ' ')) {
      const std::string longer = absl::StrCat(lines.back(), lines.back().empty() ? "" : " ", word);
      if (lines.back().empty() ||
          cv::getTextSize(longer, kFont, kFontScale, 1, nullptr).width <= kTileSide) {
        lines.back() = longer;
      } else {
        lines.push_back(absl::StrCat("  ", word));
      }
    }
    lines.resize(std::min(lines.size(), kMaxLines));
  }

  int height() const { return picture.size.height + std::ssize(lines) * kLineHeight + 2 * kGap; }
};

absl::Status AddTiles(RowInspection& inspection, int row, const v1::Pipeline& spec,
                      std::vector<Tile>& tiles) {
  const v1::RowExplanation& told = inspection.explanation();
  if (!told.error().empty()) return absl::DataLossError(told.error());
  if (told.views().empty()) tiles.emplace_back().Say(absl::StrCat("row ", row, ": padding"));
  for (const v1::ViewExplanation& view : told.views()) {
    Tile& tile = tiles.emplace_back();
    LADLE_ASSIGN_OR_RETURN(const ImageView picture, inspection.FinalPicture(view.name()));
    tile.Show(picture, inspection.objects(view.name()));
    tile.Say(absl::StrCat("row ", row, spec.views().empty() ? "" : " " + view.name(), ": ",
                          told.dataset(), " #", told.index()));
    if (HasImageClasses(spec)) tile.Say("label " + told.label());
    if (spec.has_detection()) tile.Say(absl::StrCat("objects: ", view.objects_size()));
    if (spec.has_segmentation()) tile.Say(DescribeMask(view, spec.segmentation().ignore_label()));
    for (const v1::AppliedOp& op : view.ops()) {
      if (op.no_change() || op.name() == "normalize") continue;
      tile.Say(absl::StrCat(op.name(), op.arguments().empty() ? "" : ": ", op.arguments()));
    }
    if (told.has_mix()) {
      tile.Say(absl::StrFormat("%s: %.2f own, rest row %d", told.mix().method(),
                               told.mix().weight(), told.mix().partner_row()));
    }
  }
  return absl::OkStatus();
}

std::string Arrange(const std::vector<Tile>& tiles) {
  std::vector<int> tops = {kGap};
  for (size_t i = 0; i < tiles.size(); ++i) {
    if (i % kColumns == 0) tops.push_back(0);
    tops.back() = std::max(tops.back(), tops[i / kColumns] + tiles[i].height());
  }
  const int columns = std::min<int>(kColumns, tiles.size());
  ImageBuffer buffer;
  const MutableImageView sheet = buffer.Reset({tops.back(), columns * (kTileSide + kGap) + kGap});
  Fill({255, 255, 255}, sheet);
  const cv::Mat canvas(sheet.size.height, sheet.size.width, CV_8UC3, sheet.data);
  for (int i = 0; const Tile& tile : tiles) {
    const Rect place = {tops[i / kColumns], i % kColumns * (kTileSide + kGap) + kGap,
                        tile.picture.size};
    ++i;
    if (place.size.pixels() > 0) Copy(tile.picture, sheet.Window(place));
    cv::Mat column = canvas.colRange(place.left, place.left + kTileSide);
    for (int y = place.bottom(); const std::string& line : tile.lines) {
      cv::putText(column, line, {0, y += kLineHeight}, kFont, kFontScale, {0, 0, 0}, 1,
                  cv::LINE_AA);
    }
  }
  return EncodePng(sheet);
}

}  // namespace

absl::StatusOr<std::string> DrawContactSheet(const BatchMaker& maker, int64_t step, int max_rows) {
  StepInspector inspector(maker, step);
  const int rows = maker.layout().rows;
  const int shown = std::min(rows, max_rows);
  std::vector<Tile> tiles;
  for (int i = 0; i < shown; ++i) {
    const int row = i * rows / shown;
    LADLE_ASSIGN_OR_RETURN(RowInspection inspection, inspector.Inspect(row));
    LADLE_RETURN_IF_ERROR(AddTiles(inspection, row, maker.pipeline().spec(), tiles));
  }
  return Arrange(tiles);
}

}  // namespace ladle
