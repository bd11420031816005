#include "core/formats/files/layouts.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "core/base/choices.h"
#include "core/base/status.h"
#include "core/formats/files/split_names.h"
#include "core/storage/listing.h"

namespace ladle {
namespace {

using Folders = std::vector<FolderOutline>;
using Words = std::initializer_list<std::string_view>;

// Among more folders than this, 'train' and 'masks' are more likely a vehicle and a thing to wear.
constexpr size_t kMaxLayoutFolders = 12;

// The first folder that is named by one of the words, apart from a split and digits; or null.
const FolderOutline* FindNamed(const Folders& folders, Words words) {
  const auto found = std::ranges::find_if(folders, [&](const FolderOutline& folder) {
    std::string name = absl::AsciiStrToLower(folder.name);
    if (const std::optional<SplitName> split = ParseSplitName(name)) name = split->rest;
    std::erase_if(name, [](char letter) { return !absl::ascii_isalpha(letter); });
    return std::ranges::count(words, name) > 0;
  });
  return found == folders.end() ? nullptr : &*found;
}

std::optional<OpenQuestion> DoubtSplits(const Folders& folders) {
  std::vector<std::string> splits;
  bool has_training = false;
  bool has_held_out = false;
  for (const FolderOutline& folder : folders) {
    const std::optional<SplitName> split = ParseSplitName(folder.name);
    if (!split || folder.images == 0) continue;
    (split->is_training ? has_training : has_held_out) = true;
    splits.push_back(folder.name);
  }
  if (!has_training || !has_held_out) return std::nullopt;
  return OpenQuestion{"its folders " + QuotedList(splits) +
                      " look like splits, not classes; set split to one of them"};
}

// Only masks are a danger to a source without labels too, since they would pass for photos.
std::optional<OpenQuestion> DoubtAnnotated(const std::string& root, const Folders& folders) {
  const FolderOutline* images =
      FindNamed(folders, {"images", "imgs", "img", "jpegimages", "jpg", "leftimgbit"});
  const FolderOutline* masks =
      FindNamed(folders, {"masks", "segmentationclass", "segmentationobject", "segmentations",
                          "groundtruth", "gtfine", "trimaps"});
  const FolderOutline* notes = FindNamed(folders, {"labels", "annotations", "imagesets"});
  if (masks == nullptr && notes != nullptr && notes->images > 0) masks = notes;
  // A class of masks, the kind that is worn, has neither images nor annotations beside it.
  const auto is_about_masks = [](auto& folder) {
    return absl::StrContainsIgnoreCase(folder.name, "mask");
  };
  const bool mirrors = masks != nullptr && std::ranges::count_if(folders, is_about_masks) <= 1 &&
                       std::ranges::count(folders, masks->images, &FolderOutline::images) > 1;
  if (images == nullptr && !mirrors && (notes == nullptr || notes->images > 0)) return std::nullopt;
  if (masks == nullptr && notes == nullptr) {
    const std::string inner = JoinPath(root, images->name);
    return OpenQuestion{
        absl::StrCat("its folder ", Quoted(images->name), " is no class; ",
                     images->subfolders.size() > 1
                         ? "set input_path to " + inner + ", which holds the class folders"
                         : "list the images and their classes in a table, or mark the source "
                           "`unlabeled: true`"),
        /*is_about_labels=*/true};
  }
  std::string_view layout = "COCO's layout, or another with annotations beside the images";
  std::string_view for_objects = "for `detection`, set input_path to COCO's JSON file; ";
  if (masks != nullptr) {
    layout = "a layout for segmentation, with masks beside the images";
    for_objects =
        "for `segmentation`, set input_path to the photos' folder, and mask_path as in "
        "\"masks/{stem}.png\"; ";
  } else if (absl::EqualsIgnoreCase(notes->name, "labels")) {
    layout = "YOLO's layout";
    for_objects = "for `detection`, put a data.yaml with `train` and `names` in it; ";
  }
  if (FindNamed(folders, {"jpegimages"}) != nullptr) {
    layout = "Pascal VOC's layout";
    for_objects = "for `detection`, it needs XML files in Annotations; ";
  }
  return OpenQuestion{
      absl::StrCat("it has ", layout, ", whose folders are no classes; ", for_objects,
                   "for the photos alone, ", "set input_path to ",
                   images != nullptr ? JoinPath(root, images->name) : "their folder",
                   ", and mark the source `unlabeled: true` unless that holds class folders"),
      /*is_about_labels=*/masks == nullptr};
}

std::optional<OpenQuestion> DoubtNesting(const std::string& root, const Folders& folders) {
  std::set<std::string_view> names;
  for (const FolderOutline& folder : folders) {
    if (folder.images > 0) names.insert(folder.name);
  }
  for (const FolderOutline& folder : folders) {
    const std::string inner = JoinPath(root, folder.name);
    if (names.size() == 1 && folder.subfolders.size() > 1 &&
        folder.own_images * 2 < folder.images) {
      return OpenQuestion{
          absl::StrCat("all its images would be of one class, ", Quoted(folder.name),
                       "; set input_path to ", inner, ", which holds the class folders"),
          /*is_about_labels=*/true};
    }
    if (folders.size() == 1 && folder.images > 0 && ParseSplitName(folder.name)) {
      return OpenQuestion{absl::StrCat("its only folder, ", Quoted(folder.name),
                                       ", is a split and no class; mark the source `unlabeled: "
                                       "true`, or list the images and their classes in a table"),
                          /*is_about_labels=*/true};
    }
    const auto copied = std::ranges::count_if(folder.subfolders, [&](const std::string& name) {
      return name != folder.name && names.contains(name);
    });
    if (copied > 0 && copied * 2 >= std::ssize(names) - 1 &&
        (copied > 1 || absl::EqualsIgnoreCase(folder.name, NameOf(root)))) {
      return OpenQuestion{absl::StrCat(
          "its folder ", Quoted(folder.name), " holds the class folders ",
          "again, so it is a copy and no class; remove it, or set ", "input_path to ", inner)};
    }
  }
  return std::nullopt;
}

// A preview or two are passed over, but more are likely data that has not been sorted yet.
std::optional<OpenQuestion> DoubtLooseImages(const Folders& folders, size_t loose_images) {
  constexpr size_t kMaxPreviews = 8;
  size_t images = 0;
  for (const FolderOutline& folder : folders) images += folder.images;
  if (loose_images <= kMaxPreviews || loose_images * 100 <= images) return std::nullopt;
  return OpenQuestion{absl::StrCat(loose_images,
                                   " images lie beside its class folders and would be ",
                                   "left out; move them into a class, or elsewhere")};
}

}  // namespace

std::optional<OpenQuestion> DoubtClassFolders(const std::string& root, const Folders& folders,
                                              size_t loose_images) {
  std::optional<OpenQuestion> doubt;
  if (folders.size() <= kMaxLayoutFolders) {
    doubt = DoubtAnnotated(root, folders);
    // Without labels a layout may do, but its splits must still be kept apart.
    if (const auto splits = DoubtSplits(folders); splits && !doubt) {
      doubt = splits;
    } else if (splits) {
      doubt->is_about_labels = false;
    }
  }
  if (!doubt) doubt = DoubtNesting(root, folders);
  if (!doubt) doubt = DoubtLooseImages(folders, loose_images);
  if (doubt) {
    doubt->text = absl::StrCat(root, ": ", doubt->text, "; to read its folders as classes all the ",
                               "same, set classes_from to it");
  }
  return doubt;
}

}  // namespace ladle
