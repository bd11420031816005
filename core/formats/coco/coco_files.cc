#include "core/formats/coco/coco_files.h"

#include <algorithm>
#include <set>

#include "absl/strings/strip.h"
#include "core/base/choices.h"
#include "core/base/status.h"
#include "core/data/file_marks.h"
#include "core/data/split_choice.h"
#include "core/formats/annotated/annotated_reader.h"
#include "core/formats/annotated/annotation_cache.h"
#include "core/formats/annotated/folders.h"
#include "core/formats/coco/coco_json.h"
#include "core/formats/table/path_template.h"
#include "core/storage/file_system.h"
#include "core/storage/paths.h"

namespace ladle {
namespace {

using Entries = std::vector<FolderEntry>;
using Image = v1::AnnotationIndex::Image;
// The one of a folder without splits is under "".
using FilesBySplit = std::map<std::string, std::string>;

constexpr std::string_view kRoboflowName = "_annotations.coco.json";
constexpr std::string_view kOfObjects = "instances_";

bool HasRoboflowFile(const Entries& entries) {
  return std::ranges::binary_search(entries, kRoboflowName, {}, &FolderEntry::name);
}

absl::StatusOr<bool> IsCocoFile(const std::string& path, const Input& input) {
  if (ExtensionOf(path) != "json") return false;
  LADLE_ASSIGN_OR_RETURN(const std::string start, input.Start(path));
  return IsCocoJson(start);
}

// COCO's own folder also has captions and keypoints.
absl::StatusOr<FilesBySplit> FindInAnnotations(const std::string& folder, const Input& input) {
  // A folder with more has a file for each image, and in a bucket each look is a request.
  constexpr size_t kMaxFiles = 64;
  LADLE_ASSIGN_OR_RETURN(Entries entries, input.List(folder));
  std::erase_if(entries, [](auto& entry) { return ExtensionOf(entry.name) != "json"; });
  const auto is_other = [](auto& entry) { return !entry.name.starts_with(kOfObjects); };
  if (!std::ranges::all_of(entries, is_other)) std::erase_if(entries, is_other);
  FilesBySplit files;
  if (entries.size() > kMaxFiles) return files;
  for (const FolderEntry& entry : entries) {
    const std::string path = JoinPath(folder, entry.name);
    LADLE_ASSIGN_OR_RETURN(const bool is_coco, IsCocoFile(path, input));
    if (is_coco) files[std::string(absl::StripPrefix(StemOf(path), kOfObjects))] = path;
  }
  return files;
}

absl::StatusOr<FilesBySplit> FindInFolder(const std::string& folder, const Input& input) {
  LADLE_ASSIGN_OR_RETURN(const Entries entries, input.List(folder));
  if (HasRoboflowFile(entries)) return FilesBySplit{{"", JoinPath(folder, kRoboflowName)}};
  if (const std::string inner = FindSubfolder(folder, entries, {"annotations"}); !inner.empty()) {
    return FindInAnnotations(inner, input);
  }
  FilesBySplit files;
  for (const std::string& split : SplitFoldersAmong(entries, input.spec.split())) {
    const std::string inner = JoinPath(folder, split);
    LADLE_ASSIGN_OR_RETURN(const Entries its_entries, input.List(inner));
    if (HasRoboflowFile(its_entries)) files[split] = JoinPath(inner, kRoboflowName);
  }
  return files;
}

absl::StatusOr<std::vector<std::string>> ChooseFiles(const std::string& path, const Input& input) {
  FilesBySplit files = {{"", path}};
  if (input.IsFolder(path)) {
    LADLE_ASSIGN_OR_RETURN(files, FindInFolder(path, input));
  }
  if (files.empty()) {
    return Invalid(path, ": holds neither ", kRoboflowName, " nor a folder 'annotations' with ",
                   "COCO's JSON; set input_path to the file");
  }
  if (files.contains("") && !input.spec.split().empty()) {
    return Invalid(path, ": it is one split; remove split");
  }
  LADLE_ASSIGN_OR_RETURN(
      std::vector<std::string> chosen,
      At(path, ChooseSplits(KeysOf(files), input.spec.split(), SplitMatch::kAnyWord)));
  for (std::string& each : chosen) each = files.at(each);
  return chosen;
}

absl::StatusOr<v1::AnnotationIndex> ReadIndex(const std::string& path, const Storage& storage) {
  constexpr size_t kPieceBytes = 8 << 20;
  // The file is read once, so its blocks should not take room in the cache.
  LADLE_ASSIGN_OR_RETURN(const auto file, FileSystem::Of(path).Open(path, storage));
  const auto parse = [&]() -> absl::StatusOr<v1::AnnotationIndex> {
    std::string piece(std::min<uint64_t>(file->size(), kPieceBytes), '\0');
    uint64_t offset = 0;
    const auto next = [&]() -> absl::StatusOr<std::string_view> {
      LADLE_ASSIGN_OR_RETURN(const size_t count, file->ReadAt(offset, absl::MakeSpan(piece)));
      offset += count;
      return std::string_view(piece).substr(0, count);
    };
    LADLE_ASSIGN_OR_RETURN(v1::AnnotationIndex index, ParseCocoJson(next));
    LADLE_RETURN_IF_ERROR(file->CheckUnchanged());
    return index;
  };
  return CachedIndex(AbsolutePath(path), file->version(), storage.cache, parse);
}

// Of the usual places for a file's images, the only one that has the first of them.
absl::StatusOr<std::string> FindImageFolder(const std::string& path, const std::string& first) {
  if (first.starts_with('/') || IsBucketPath(first)) return "";
  const std::string own = NormalPath(std::string(FolderOf(path)), ".");
  const std::string above(FolderOf(own));
  const std::string_view stem = StemOf(path);
  const std::string_view split = stem.substr(stem.rfind('_') + 1);
  std::vector<std::string> found;
  std::set<std::string> distinct;
  for (const std::string& root : {own, above}) {
    const std::string images = JoinPath(root, "images");
    for (const std::string& folder :
         {JoinPath(root, split), JoinPath(images, split), root, images, JoinPath(root, "data")}) {
      const std::string image = ResolvePath(folder, first);
      absl::Status status = StatFile(image).status();
      if (absl::IsUnavailable(status)) return status;
      if (status.ok() && distinct.insert(FileSystem::Of(image).RealPath(image)).second) {
        found.push_back(folder);
      }
    }
    if (!found.empty()) break;
  }
  if (found.size() == 1) return found[0];
  return Invalid("its first image, ", Quoted(first), ", lies in ",
                 found.empty() ? "no usual place" : "each of " + QuotedList(found),
                 "; say where the images are, as in `image_path: \"FOLDER/{file_name}\"`");
}

absl::StatusOr<std::string> NameByTemplate(const PathTemplate& pattern, const Image& image,
                                           const Input& input) {
  const auto value_of = [&](std::string_view name) -> absl::StatusOr<std::string> {
    if (name == "id") return image.id();
    if (name == "file_name") return image.file_name();
    return Invalid("image_path: ", UnknownName("field", name, {"file_name", "id"}));
  };
  LADLE_ASSIGN_OR_RETURN(const std::string name, pattern.Fill(value_of));
  return input.spec.image_path().starts_with("~/") ? ResolvePath("", name) : name;
}

absl::Status AddCategories(const v1::AnnotationIndex& index, AnnotatedList& list) {
  for (const v1::AnnotationIndex::Category& category : index.categories()) {
    const std::string& name = list.categories.emplace(category.id(), category.name()).first->second;
    if (name == category.name()) continue;
    return Invalid("category ", category.id(), " is ", Quoted(category.name()), " here, but ",
                   Quoted(name), " in an earlier file; make each a dataset of its own, with the ",
                   "same classes_from");
  }
  return absl::OkStatus();
}

absl::Status AddFile(const std::string& path, const Input& input, AnnotatedList& list) {
  LADLE_ASSIGN_OR_RETURN(v1::AnnotationIndex index, ReadIndex(path, input.storage));
  LADLE_RETURN_IF_ERROR(AddCategories(index, list));
  if (!index.lists_annotations()) list.AskAboutMissingObjects(path + ": it has no 'annotations'");
  if (index.num_orphans() > 0) {
    list.images.warnings.push_back(absl::StrCat(
        "annotations whose image_id is that of no image are passed over: ", index.num_orphans()));
  }
  std::optional<PathTemplate> pattern;
  std::optional<std::string> folder;
  if (!input.spec.image_path().empty()) {
    LADLE_ASSIGN_OR_RETURN(pattern, PathTemplate::Parse(input.spec.image_path()));
    folder = input.base.string();
  }
  for (Image& image : *index.mutable_images()) {
    std::string name = image.file_name();
    std::ranges::replace(name, '\\', '/');
    if (pattern) {
      LADLE_ASSIGN_OR_RETURN(name, NameByTemplate(*pattern, image, input));
    }
    if (name.empty()) {
      return Invalid("image ", Quoted(image.id()), " has no file_name; name it by its id, as in ",
                     "`image_path: \"FOLDER/{id:012}.jpg\"`");
    }
    if (!folder) {
      LADLE_ASSIGN_OR_RETURN(folder, FindImageFolder(path, name));
    }
    list.Add(*folder, std::move(name), {image.id(), std::move(*image.mutable_annotation())});
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<bool> AreCocoFiles(const Input& input) {
  return AllPaths(input, [&](const std::string& path) -> absl::StatusOr<bool> {
    if (HasImageExtension(path)) return false;
    if (!input.IsFolder(path)) return IsCocoFile(path, input);
    LADLE_ASSIGN_OR_RETURN(const FilesBySplit files, FindInFolder(path, input));
    return !files.empty();
  });
}

ReaderOrError OpenCocoFiles(const Input& input) {
  AnnotatedList list;
  for (const std::string& path : input.paths) {
    LADLE_ASSIGN_OR_RETURN(const std::vector<std::string> files, ChooseFiles(path, input));
    for (const std::string& file : files)
      LADLE_RETURN_IF_ERROR(At(file, AddFile(file, input, list)));
  }
  return OpenAnnotated(std::move(list), /*apply_exif_orientation=*/false, input);
}

}  // namespace ladle
