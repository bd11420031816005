#include "core/formats/files/image_tree.h"

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <map>
#include <set>

#include "core/base/choices.h"
#include "core/base/parallel.h"
#include "core/base/status.h"
#include "core/codec/formats.h"
#include "core/data/class_names.h"
#include "core/data/split_choice.h"
#include "core/formats/files/layouts.h"
#include "core/formats/files/split_names.h"
#include "core/storage/file_system.h"
#include "core/storage/listing.h"
#include "core/storage/tree_listing.h"

namespace ladle {
namespace {

// What lies in one subfolder of a root, or in the root itself.
struct Group {
  std::string name;
  std::vector<ImageFile> images = {};
  int64_t other_files = 0;
  std::string first_other = {};
};

struct Root {
  std::string path;
  Group top = {};
  std::vector<Group> folders = {};

  size_t images_in_folders() const {
    size_t count = 0;
    for (const Group& folder : folders) count += folder.images.size();
    return count;
  }
  // A few pictures beside the class folders do not make a tree a pool.
  bool has_classes() const { return images_in_folders() > top.images.size(); }
};

// A file that cannot be read is an error, since leaving it out would renumber the records.
absl::StatusOr<bool> IsImage(const std::string& folder, const FolderEntry& entry,
                             const Input& input) {
  if (entry.name.find('.') != std::string::npos) return HasImageExtension(entry.name);
  const std::string path = JoinPath(folder, entry.name);
  const auto file = At(path, File::Open(path, input.storage));
  // A broken link, or a pipe or the like.
  if (absl::IsNotFound(file.status()) || absl::IsInvalidArgument(file.status())) return false;
  LADLE_RETURN_IF_ERROR(file.status());
  std::string start(kSignatureBytes, '\0');
  LADLE_RETURN_IF_ERROR(At(path, (*file)->ReadAt(0, absl::MakeSpan(start)).status()));
  return !FormatOf(start).empty();
}

// Adds the files of the folder `below` the root, and returns its subfolders.
absl::StatusOr<std::vector<std::string>> AddFolder(const std::string& root,
                                                   const std::string& below,
                                                   std::vector<FolderEntry> entries,
                                                   const Input& input, Group& group) {
  const std::string folder = below.empty() ? root : JoinPath(root, below);
  std::vector<std::string> subfolders;
  for (FolderEntry& entry : entries) {
    std::string name = JoinPath(below, entry.name);
    if (entry.is_folder) {
      subfolders.push_back(std::move(name));
      continue;
    }
    LADLE_ASSIGN_OR_RETURN(const bool is_image, IsImage(folder, entry, input));
    if (is_image) {
      group.images.push_back({.name = std::move(name),
                              .extent = {.bytes = entry.size},
                              .version = std::move(entry.version)});
    } else if (group.other_files++ == 0) {
      group.first_other = JoinPath(root, name);
    }
  }
  return subfolders;
}

// Takes the folders in the order of their whole paths, and each only once however it is linked.
absl::Status Walk(const std::string& root, TreeListing& listing, const Input& input, Group& group) {
  const FileSystem& system = FileSystem::Of(root);
  std::set<std::string> visited = {system.RealPath(root)};
  std::set<std::string> waiting = {group.name};
  while (!waiting.empty()) {
    const std::string below = std::move(waiting.extract(waiting.begin()).value());
    if (!visited.insert(system.RealPath(JoinPath(root, below))).second) continue;
    LADLE_ASSIGN_OR_RETURN(std::vector<FolderEntry> entries, listing.Take(below));
    LADLE_ASSIGN_OR_RETURN(const auto subfolders,
                           AddFolder(root, below, std::move(entries), input, group));
    waiting.insert(subfolders.begin(), subfolders.end());
  }
  return absl::OkStatus();
}

bool IsOneImage(const std::string& path, const Input& input) {
  return HasImageExtension(path) && (FileSystem::Of(path).is_remote() || !input.IsFolder(path));
}

absl::StatusOr<Root> ReadRoot(const std::string& path, const TreeOptions& tree,
                              const Input& input) {
  Root root = {path};
  if (IsOneImage(path, input)) {
    root.top.images.push_back({.name = std::string(NameOf(path))});
    root.path = FolderOf(path);
    return root;
  }
  if (!input.IsFolder(path)) return Invalid(path, ": is neither a folder nor an image");
  LADLE_ASSIGN_OR_RETURN(std::vector<FolderEntry> top, input.TakeList(root.path));
  LADLE_ASSIGN_OR_RETURN(const auto names,
                         AddFolder(root.path, "", std::move(top), input, root.top));
  const auto named = [&](bool is_training) {
    return std::ranges::any_of(names, [&](const std::string& name) {
      const std::optional<SplitName> split = ParseSplitName(name);
      return split && split->rest.empty() && split->is_training == is_training;
    });
  };
  // Among many folders, 'train' and 'test' are more likely a vehicle and a word.
  constexpr size_t kMaxSplits = 6;
  const bool holds_splits =
      named(/*is_training=*/true) && (named(/*is_training=*/false) || names.size() == 1);
  for (const std::string& name : names) root.folders.push_back({name});
  LADLE_ASSIGN_OR_RETURN(TreeListing listing,
                         TreeListing::Of(root.path, names, input.storage.index_threads));
  LADLE_RETURN_IF_ERROR(InParallel(std::ssize(names), input.storage.index_threads, [&](int64_t i) {
    return Walk(root.path, listing, input, root.folders[i]);
  }));
  if (holds_splits && names.size() <= kMaxSplits && tree.classes_from.empty() &&
      root.has_classes()) {
    return Invalid(root.path, ": its folders ", QuotedList(names),
                   " look like splits, not classes; set split to one of them");
  }
  return root;
}

// The input's paths, with the folders of the stated split in place of each folder.
absl::StatusOr<std::vector<std::string>> RootsOf(const Input& input, const std::string& split) {
  if (split.empty()) return input.paths;
  std::vector<std::string> roots;
  for (const std::string& path : input.paths) {
    if (IsOneImage(path, input) || !input.IsFolder(path)) {
      roots.push_back(path);
      continue;
    }
    LADLE_ASSIGN_OR_RETURN(const std::vector<FolderEntry> entries, input.List(path));
    std::vector<std::string> folders;
    for (const FolderEntry& entry : entries) {
      if (entry.is_folder) folders.push_back(entry.name);
    }
    LADLE_ASSIGN_OR_RETURN(const auto chosen, At(path, ChooseSplits(folders, split)));
    for (const std::string& name : chosen) roots.push_back(JoinPath(path, name));
  }
  return roots;
}

std::vector<FolderOutline> OutlineOf(const Root& root) {
  std::vector<FolderOutline> outlines;
  outlines.reserve(root.folders.size());
  for (const Group& folder : root.folders) {
    FolderOutline& outline = outlines.emplace_back(folder.name, folder.images.size());
    for (const ImageFile& file : folder.images) {
      const std::string_view below = std::string_view(file.name).substr(folder.name.size() + 1);
      if (const size_t slash = below.find('/'); slash != std::string_view::npos) {
        outline.subfolders.emplace(below.substr(0, slash));
      } else {
        ++outline.own_images;
      }
    }
  }
  return outlines;
}

absl::Status CheckNothingIsWrittenIn(const std::string& path, const TreeOptions& tree) {
  for (const auto& [setting, folder] : tree.written) {
    if (!folder.empty()) LADLE_RETURN_IF_ERROR(At(setting, CheckOutsideTree(folder, path)));
  }
  return absl::OkStatus();
}

// Saved runs have the order of text, also where OrderClasses() asks for a setting.
absl::StatusOr<ClassNames> OrderFolders(const std::string& path, const std::set<std::string>& names,
                                        const TreeOptions& tree, ImageList& list) {
  absl::StatusOr<ClassNames> ordered = At(path, OrderClasses(names, tree.spec));
  if (ordered.ok() || tree.spec.has_class_order()) return ordered;
  list.questions.push_back({std::string(ordered.status().message()), /*is_about_labels=*/true});
  return ClassNames(names.begin(), names.end());
}

absl::StatusOr<ClassNames> ReadStatedClasses(const std::set<std::string>& folders,
                                             const TreeOptions& tree, ImageList& list) {
  LADLE_RETURN_IF_ERROR(CheckNothingIsWrittenIn(tree.classes_from, tree));
  if (!IsFolder(tree.classes_from)) return ReadClassesFrom(tree.classes_from, folders, tree.spec);
  LADLE_ASSIGN_OR_RETURN(const ClassNames names,
                         At("classes_from", ReadClassNames(tree.classes_from)));
  return OrderFolders(tree.classes_from, {names.begin(), names.end()}, tree, list);
}

// Empty if the images have no labels.
absl::StatusOr<ClassNames> ChooseClasses(const std::vector<Root>& roots, const TreeOptions& tree,
                                         ImageList& list) {
  std::set<std::string> own;
  for (const Root& root : roots) {
    if (!root.has_classes()) continue;
    for (const Group& folder : root.folders) own.insert(folder.name);
    if (!tree.classes_from.empty()) continue;
    LADLE_RETURN_IF_ERROR(CheckNothingIsWrittenIn(root.path, tree));
    if (auto doubt = DoubtClassFolders(root.path, OutlineOf(root), root.top.images.size())) {
      list.questions.push_back(*std::move(doubt));
    }
  }
  if (!tree.classes_from.empty()) return ReadStatedClasses(own, tree, list);
  if (own.empty()) return ClassNames();
  const std::string& path = roots[0].path;
  LADLE_ASSIGN_OR_RETURN(const std::string training, TrainingTwinOf(path));
  if (training.empty()) return OrderFolders(path, own, tree, list);
  LADLE_RETURN_IF_ERROR(CheckNothingIsWrittenIn(training, tree));
  LADLE_ASSIGN_OR_RETURN(const ClassNames listed, ReadClassNames(training));
  const std::set<std::string> theirs(listed.begin(), listed.end());
  if (theirs.empty() || theirs == own) return OrderFolders(path, own, tree, list);
  if (std::ranges::includes(theirs, own)) {
    list.notes.push_back(absl::StrCat("it has ", own.size(), " of the ", theirs.size(),
                                      " classes of ", training, ", and numbers them alike"));
    return OrderFolders(training, theirs, tree, list);
  }
  if (own.size() == 1) {
    list.warnings.push_back(absl::StrCat(Quoted(*own.begin()), " is no class of ", training,
                                         ", so its images have no labels"));
    std::erase_if(list.questions, [](const auto& question) { return question.is_about_labels; });
    return ClassNames();
  }
  LADLE_ASSIGN_OR_RETURN(ClassNames ordered, OrderFolders(path, own, tree, list));
  if (const auto difference =
          FindRenumberedClass(ordered, OrderClasses(theirs, tree.spec).value_or(listed))) {
    return Invalid(path, " has classes that ", training, " lacks, so ", *difference,
                   "; give both datasets the same classes_from");
  }
  return ordered;
}

void NoteOtherFiles(const std::vector<Root>& roots, std::vector<std::string>& notes) {
  Group all;
  const auto add = [&](const Group& group) {
    if (all.other_files == 0) all.first_other = group.first_other;
    all.other_files += group.other_files;
  };
  for (const Root& root : roots) {
    add(root.top);
    std::ranges::for_each(root.folders, add);
  }
  if (all.other_files == 0) return;
  notes.push_back(absl::StrCat("files that are not images are passed over: ", all.other_files,
                               ", such as ", all.first_other));
}

absl::Status AddRoot(Root& root, const std::map<std::string_view, int>& labels, ImageList& list) {
  if (list.origins.empty() || list.origins.back().folder != root.path) {
    list.origins.push_back({.folder = root.path});
  }
  const auto add = [&](Group& group, std::optional<int32_t> label) {
    for (ImageFile& file : std::exchange(group.images, {})) {
      file.origin = static_cast<int>(list.origins.size()) - 1;
      file.label = label;
      list.files.push_back(std::move(file));
    }
  };
  const bool is_labeled = !labels.empty() && root.has_classes();
  if (!is_labeled) {
    add(root.top, std::nullopt);
  } else if (!root.top.images.empty()) {
    list.warnings.push_back(
        absl::StrCat("images outside the class folders are passed over: ", root.top.images.size(),
                     ", such as ", JoinPath(root.path, root.top.images[0].name)));
  }
  for (Group& folder : root.folders) {
    const auto label = labels.find(folder.name);
    if (is_labeled && label == labels.end() && !folder.images.empty()) {
      return Invalid(JoinPath(root.path, folder.name), ": classes_from has no such class; it has ",
                     QuotedList(list.class_names));
    }
    add(folder, is_labeled && label != labels.end() ? std::optional(label->second) : std::nullopt);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ImageList> ListImageTrees(const Input& input, const TreeOptions& tree) {
  LADLE_ASSIGN_OR_RETURN(const std::vector<std::string> paths, RootsOf(input, tree.spec.split()));
  std::vector<Root> roots;
  size_t images = 0;
  for (const std::string& path : paths) {
    LADLE_ASSIGN_OR_RETURN(roots.emplace_back(), ReadRoot(path, tree, input));
    images += roots.back().top.images.size() + roots.back().images_in_folders();
  }
  ImageList list;
  // Class folders stay what they are, whatever table lies beside them.
  list.file_type = v1::Dataset::FILE_TYPE_IMAGE_FOLDER;
  list.files.reserve(images);
  LADLE_ASSIGN_OR_RETURN(list.class_names, ChooseClasses(roots, tree, list));
  std::map<std::string_view, int> labels;
  for (const std::string& name : list.class_names) {
    if (!labels.emplace(name, labels.size()).second) {
      return Invalid(tree.classes_from, ": it names ", Quoted(name), " twice");
    }
  }
  NoteOtherFiles(roots, list.notes);
  for (Root& root : roots) LADLE_RETURN_IF_ERROR(AddRoot(root, labels, list));
  return list;
}

}  // namespace ladle
