#include "core/formats/yolo/yolo_files.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "absl/strings/strip.h"
#include "core/base/choices.h"
#include "core/base/status.h"
#include "core/data/file_marks.h"
#include "core/data/split_choice.h"
#include "core/data/text_table.h"
#include "core/formats/annotated/annotated_reader.h"
#include "core/formats/annotated/annotation_cache.h"
#include "core/formats/annotated/folders.h"
#include "core/formats/yolo/yolo_text.h"
#include "core/storage/file_system.h"
#include "core/storage/text_file.h"

namespace ladle {
namespace {

using Entries = std::vector<FolderEntry>;
using Paths = std::vector<std::string>;

constexpr size_t kMaxConfigBytes = 16 << 20;
constexpr size_t kMaxListBytes = 1 << 30;

absl::StatusOr<bool> IsYoloFile(const std::string& path, const Input& input) {
  if (const std::string extension = ExtensionOf(path); extension != "yaml" && extension != "yml") {
    return false;
  }
  LADLE_ASSIGN_OR_RETURN(const std::string start, input.Start(path));
  return IsYoloYaml(start);
}

absl::StatusOr<Paths> ConfigsIn(const std::string& folder, const Input& input) {
  LADLE_ASSIGN_OR_RETURN(const Entries entries, input.List(folder));
  Paths configs;
  for (const FolderEntry& entry : entries) {
    if (entry.is_folder || !entry.name.ends_with("ml")) continue;
    std::string path = JoinPath(folder, entry.name);
    LADLE_ASSIGN_OR_RETURN(const bool is_config, IsYoloFile(path, input));
    if (is_config) configs.push_back(std::move(path));
  }
  return configs;
}

// A tree of class folders may have a `data.yaml` too.
absl::StatusOr<bool> HasLabelsFolder(const std::string& folder, const Input& input) {
  LADLE_ASSIGN_OR_RETURN(const Entries entries, input.List(folder));
  const auto has_labels = [&](const std::string& split) {
    return input.IsFolder(JoinPath(JoinPath(folder, split), "labels"));
  };
  return !FindSubfolder(folder, entries, {"labels"}).empty() ||
         std::ranges::any_of(SplitFoldersAmong(entries, ""), has_labels);
}

absl::StatusOr<std::string> FindConfig(const Input& input) {
  const std::string& path = input.paths[0];
  if (input.paths.size() > 1) {
    return Invalid("input_path names several YOLO datasets; make each a dataset of its own");
  }
  if (!input.IsFolder(path)) return path;
  LADLE_ASSIGN_OR_RETURN(const Paths configs, ConfigsIn(path, input));
  if (configs.size() == 1) return configs[0];
  if (configs.empty()) return Invalid(path, ": holds no data.yaml with `train` and `names`");
  return Invalid(path, ": holds ", QuotedList(configs), "; set input_path to one of them");
}

// Finds the images of a config's splits.
class ImageFinder {
 public:
  ImageFinder(const std::string& config_path, const YoloConfig& config, const Input& input)
      : input_(input), root_(NormalPath(std::string(FolderOf(config_path)), ".")) {
    // `path` is often that on its author's machine, or starts at Ultralytics' folder of datasets.
    const std::string stated = NormalPath(root_, config.path.empty() ? "." : config.path);
    for (const std::string& folder : {stated, JoinPath(root_, NameOf(stated))}) {
      if (!input.IsFolder(folder)) continue;
      root_ = folder;
      break;
    }
  }

  const std::string& root() const { return root_; }

  // The folder or the list that a split names. Fails if there is none.
  absl::StatusOr<std::string> Locate(const std::string& place) const {
    // Roboflow writes ../train/images for train/images.
    for (const std::string_view each : {std::string_view(place), absl::StripPrefix(place, "../")}) {
      std::string path = NormalPath(root_, std::string(each));
      if (input_.IsFolder(path)) return path;
      absl::Status status = StatFile(path).status();
      if (status.ok()) return path;
      if (absl::IsUnavailable(status)) return status;
    }
    return absl::NotFoundError(absl::StrCat("there is no ", NormalPath(root_, place),
                                            "; mend the split's path, or `path`"));
  }

  // A folder's images come in the order of their paths, and a list's in its own.
  absl::Status AddImages(const std::string& place, Paths& images) const {
    LADLE_ASSIGN_OR_RETURN(const std::string path, Locate(place));
    const size_t before = images.size();
    if (input_.IsFolder(path)) {
      LADLE_RETURN_IF_ERROR(AddFolder(path, images));
      std::sort(images.begin() + static_cast<ptrdiff_t>(before), images.end());
    } else {
      LADLE_RETURN_IF_ERROR(AddListed(path, images));
    }
    return images.size() > before ? absl::OkStatus() : Invalid(path, ": it has no images");
  }

 private:
  absl::Status AddFolder(const std::string& top, Paths& images) const {
    std::set<std::string> visited;
    for (Paths waiting = {top}; !waiting.empty();) {
      const std::string folder = std::move(waiting.back());
      waiting.pop_back();
      if (!visited.insert(FileSystem::Of(folder).RealPath(folder)).second) continue;
      LADLE_ASSIGN_OR_RETURN(const Entries entries, input_.TakeList(folder));
      for (const FolderEntry& entry : entries) {
        if (!entry.is_folder && !HasImageExtension(entry.name)) continue;
        (entry.is_folder ? waiting : images).push_back(JoinPath(folder, entry.name));
      }
    }
    return absl::OkStatus();
  }

  absl::Status AddListed(const std::string& list, Paths& images) const {
    LADLE_ASSIGN_OR_RETURN(const std::string text, ReadTextFile(list, kMaxListBytes));
    LADLE_ASSIGN_OR_RETURN(const std::vector<std::string_view> lines, At(list, LinesOf(text)));
    const std::string beside(FolderOf(list));
    for (size_t i = 0; i < lines.size(); ++i) {
      if (lines[i].empty() || IsBlankOrComment(lines[i])) continue;
      if (!HasImageExtension(lines[i])) {
        return Invalid(list, ", line ", i + 1, ": ", Quoted(lines[i]), " is no image's path");
      }
      images.push_back(
          NormalPath(lines[i].starts_with("./") ? beside : root_, std::string(lines[i])));
    }
    return absl::OkStatus();
  }

  const Input& input_;
  std::string root_;
};

absl::StatusOr<Paths> ImagesOfSplit(const YoloConfig& config, const ImageFinder& finder,
                                    const std::string& split, Paths& notes) {
  Paths offered = KeysOf(config.splits);
  // Without `split`, those that were not downloaded are no choice.
  const auto is_absent = [&](const std::string& name) {
    return absl::IsNotFound(finder.Locate(config.splits.at(name)[0]).status());
  };
  if (split.empty() && !std::ranges::all_of(offered, is_absent)) std::erase_if(offered, is_absent);
  LADLE_ASSIGN_OR_RETURN(const Paths chosen, ChooseSplits(offered, split));
  if (split.empty()) notes.push_back("the only split that is here is " + Quoted(chosen[0]));
  Paths images;
  for (const std::string& name : chosen) {
    for (const std::string& place : config.splits.at(name)) {
      LADLE_RETURN_IF_ERROR(At(name, finder.AddImages(place, images)));
    }
  }
  return images;
}

std::string LabelsFolderOf(std::string_view image) {
  constexpr std::string_view kImages = "/images/";
  std::string folder = absl::StrCat(FolderOf(image), "/");
  if (const size_t at = folder.rfind(kImages); at != std::string::npos) {
    folder.replace(at, kImages.size(), "/labels/");
  }
  folder.pop_back();
  return folder;
}

// The files of an image that has labels.
struct Labeled {
  size_t image;
  int labels;
  // Autodistill writes these beside the labels.
  std::optional<int> confidences = {};
};

absl::StatusOr<std::vector<Labeled>> FindLabels(const Paths& images, const Input& input,
                                                AnnotationFiles& files) {
  std::map<std::string, Entries> listings;
  std::vector<Labeled> labeled;
  for (size_t i = 0; i < images.size(); ++i) {
    const auto [listing, is_new] = listings.try_emplace(LabelsFolderOf(images[i]));
    auto& [folder, entries] = *listing;
    if (is_new) {
      absl::StatusOr<Entries> listed = input.TakeList(folder);
      if (!absl::IsNotFound(listed.status())) LADLE_RETURN_IF_ERROR(listed.status());
      entries = std::move(listed).value_or(Entries());
    }
    const auto add = [&](std::string_view start) -> std::optional<int> {
      const std::string name = absl::StrCat(start, StemOf(images[i]), ".txt");
      const auto entry = std::ranges::lower_bound(entries, name, {}, &FolderEntry::name);
      if (entry == entries.end() || entry->name != name) return std::nullopt;
      return files.Add(folder, *entry);
    };
    if (const std::optional<int> labels = add(""))
      labeled.push_back({i, *labels, add("confidence-")});
  }
  return labeled;
}

absl::Status AddLabels(const Paths& images, const YoloConfig& config, const Input& input,
                       AnnotatedList& list) {
  AnnotationFiles files;
  LADLE_ASSIGN_OR_RETURN(const std::vector<Labeled> labeled, FindLabels(images, input, files));
  const auto parse = [&](int i, AnnotationFiles::Read read) -> absl::StatusOr<v1::AnnotatedImage> {
    LADLE_ASSIGN_OR_RETURN(const std::string text, read(labeled[i].labels));
    std::optional<std::string> confidences;
    if (const std::optional<int> file = labeled[i].confidences) {
      LADLE_ASSIGN_OR_RETURN(confidences, read(*file));
    }
    return ParseYoloLabels(text, confidences, config.has_keypoints);
  };
  LADLE_ASSIGN_OR_RETURN(
      Paths parsed, files.ParseAll(static_cast<int>(labeled.size()),
                                   config.has_keypoints ? "keypoints" : "", input.storage, parse));
  for (size_t i = 0; i < labeled.size(); ++i) {
    AnnotatedList::Annotation& annotation = list.annotations[labeled[i].image];
    annotation.serialised = std::move(parsed[i]);
    annotation.path = files.PathOf(labeled[i].labels);
  }
  if (labeled.empty()) {
    list.AskAboutMissingObjects(absl::StrCat("no image has a file of labels, as ", images[0],
                                             " would in ", LabelsFolderOf(images[0])));
  } else if (labeled.size() < images.size()) {
    list.images.notes.push_back(absl::StrCat(
        "images that have no file of labels, and so no objects: ", images.size() - labeled.size()));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<bool> AreYoloFiles(const Input& input) {
  return AllPaths(input, [&](const std::string& path) -> absl::StatusOr<bool> {
    if (HasImageExtension(path)) return false;
    if (!input.IsFolder(path)) return IsYoloFile(path, input);
    LADLE_ASSIGN_OR_RETURN(const Paths configs, ConfigsIn(path, input));
    return configs.empty() ? false : HasLabelsFolder(path, input);
  });
}

ReaderOrError OpenYoloFiles(const Input& input) {
  LADLE_ASSIGN_OR_RETURN(const std::string path, FindConfig(input));
  LADLE_ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path, kMaxConfigBytes));
  LADLE_ASSIGN_OR_RETURN(const YoloConfig config, YoloConfig::Parse(text, path));
  const ImageFinder finder(path, config, input);
  AnnotatedList list;
  list.categories = config.names;
  LADLE_ASSIGN_OR_RETURN(
      const Paths images,
      At(path, ImagesOfSplit(config, finder, input.spec.split(), list.images.notes)));
  // A record's name must not change when the dataset moves.
  const std::string inside = finder.root() + "/";
  for (const std::string& image : images) {
    std::string name(absl::StripPrefix(image, inside));
    if (name.starts_with('/'))
      name = std::filesystem::path(name).lexically_proximate(finder.root());
    list.Add(finder.root(), std::move(name), {std::string(StemOf(image))});
  }
  LADLE_RETURN_IF_ERROR(AddLabels(images, config, input, list));
  return OpenAnnotated(std::move(list), /*apply_exif_orientation=*/true, input);
}

}  // namespace ladle
