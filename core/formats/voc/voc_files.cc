#include "core/formats/voc/voc_files.h"

#include <algorithm>
#include <set>

#include "core/base/choices.h"
#include "core/base/status.h"
#include "core/data/class_names.h"
#include "core/data/file_marks.h"
#include "core/data/split_choice.h"
#include "core/data/text_table.h"
#include "core/formats/annotated/annotated_reader.h"
#include "core/formats/annotated/annotation_cache.h"
#include "core/formats/annotated/folders.h"
#include "core/formats/files/split_names.h"
#include "core/formats/voc/voc_xml.h"
#include "core/storage/text_file.h"

namespace ladle {
namespace {

using Entries = std::vector<FolderEntry>;
using Names = std::vector<std::string>;

bool IsXml(const FolderEntry& entry) {
  return !entry.is_folder && ExtensionOf(entry.name) == "xml";
}
bool IsImage(const FolderEntry& entry) { return !entry.is_folder && HasImageExtension(entry.name); }

// The folders of one of the header's layouts.
struct Layout {
  std::string root;
  std::string annotations;
  std::string images;
  // Empty if there is none.
  std::string image_sets;
};

// Empty if the folder has none of the layouts.
absl::StatusOr<std::optional<Layout>> FindLayout(const std::string& folder, const Input& input) {
  LADLE_ASSIGN_OR_RETURN(const Entries entries, input.List(folder));
  Layout layout = {folder, FindSubfolder(folder, entries, {"Annotations", "xmls", "labels"}),
                   FindSubfolder(folder, entries, {"JPEGImages", "images"}),
                   FindSubfolder(folder, entries, {"ImageSets"})};
  if (layout.images.empty()) {
    if (std::ranges::none_of(entries, IsImage)) return std::nullopt;
    layout.images = folder;
  }
  if (layout.annotations.empty()) layout.annotations = folder;
  // Test sets and datasets of masks have no XML.
  if (!layout.image_sets.empty() && NameOf(layout.images) == "JPEGImages") return layout;
  LADLE_ASSIGN_OR_RETURN(const Entries annotations, input.List(layout.annotations));
  const auto first = std::ranges::find_if(annotations, IsXml);
  if (first == annotations.end()) return std::nullopt;
  // With the type stated, a damaged first file is one bad record.
  if (input.spec.file_type() == v1::Dataset::FILE_TYPE_VOC) return layout;
  LADLE_ASSIGN_OR_RETURN(const std::string start,
                         input.Start(JoinPath(layout.annotations, first->name)));
  return IsVocXml(start) ? std::optional(layout) : std::nullopt;
}

// By split. That of a folder which is not divided so is under "".
absl::StatusOr<std::map<std::string, Layout>> FindLayouts(const std::string& path,
                                                          const Input& input) {
  std::map<std::string, Layout> layouts;
  if (HasImageExtension(path) || !input.IsFolder(path)) return layouts;
  LADLE_ASSIGN_OR_RETURN(const std::optional<Layout> own, FindLayout(path, input));
  if (own) return std::map<std::string, Layout>{{"", *own}};
  LADLE_ASSIGN_OR_RETURN(const Entries entries, input.List(path));
  for (const std::string& split : SplitFoldersAmong(entries, input.spec.split())) {
    LADLE_ASSIGN_OR_RETURN(const auto layout, FindLayout(JoinPath(path, split), input));
    if (layout) layouts[split] = *layout;
  }
  return layouts;
}

// The lists in ImageSets, by the name of each as a split: 'train' and 'Segmentation/train'.
absl::StatusOr<std::map<std::string, std::string>> FindImageSets(const Layout& layout,
                                                                 const Input& input) {
  std::map<std::string, std::string> lists;
  if (layout.image_sets.empty()) return lists;
  LADLE_ASSIGN_OR_RETURN(const Entries tasks, input.List(layout.image_sets));
  const std::string main = FindSubfolder(layout.image_sets, tasks, {"Main"});
  const std::string of_masks = FindSubfolder(layout.image_sets, tasks, {"Segmentation"});
  std::string usual = main.empty() ? layout.image_sets : main;
  if (!of_masks.empty() && (main.empty() || !input.spec.mask_path().empty())) usual = of_masks;
  for (const std::string& folder : {layout.image_sets, main, of_masks}) {
    if (folder.empty()) continue;
    LADLE_ASSIGN_OR_RETURN(const Entries entries, input.List(folder));
    for (const FolderEntry& entry : entries) {
      if (ExtensionOf(entry.name) != "txt") continue;
      // cat_train.txt lists all of train.txt again, with whether each shows a cat.
      const std::string last_word = entry.name.substr(entry.name.rfind('_') + 1);
      if (folder == main && last_word != entry.name &&
          std::ranges::binary_search(entries, last_word, {}, &FolderEntry::name)) {
        continue;
      }
      const std::string_view task = folder == usual ? "" : NameOf(folder);
      lists[JoinPath(task, StemOf(entry.name))] = JoinPath(folder, entry.name);
    }
  }
  return lists;
}

// Gathers the records of one layout after another.
class Gatherer {
 public:
  explicit Gatherer(const Input& input)
      : input_(input),
        corners_from_(input.spec.decoder().has_corners_from() ? input.spec.decoder().corners_from()
                                                              : 1) {}

  // `split` chooses among the layout's ImageSets.
  absl::Status Add(const Layout& layout, const std::string& split) {
    LADLE_ASSIGN_OR_RETURN(const Annotations annotations, ReadAll(layout));
    LADLE_RETURN_IF_ERROR(NoteClasses(layout, annotations));
    LADLE_ASSIGN_OR_RETURN(const Entries entries, input_.TakeList(layout.images));
    // By stem.
    std::map<std::string_view, std::string_view> images;
    for (const FolderEntry& entry : entries) {
      if (!IsImage(entry)) continue;
      const auto [earlier, is_new] = images.emplace(StemOf(entry.name), entry.name);
      if (is_new || !annotations.contains(earlier->first)) continue;
      return Invalid(layout.images, ": ", Quoted(earlier->second), " and ", Quoted(entry.name),
                     " would share one XML file; rename or remove one of them");
    }
    LADLE_ASSIGN_OR_RETURN(const Names stems, ChooseStems(layout, split, annotations, images));
    Names unannotated;
    for (const std::string& stem : stems) {
      const auto image = images.find(stem);
      if (image == images.end()) {
        return absl::NotFoundError(
            absl::StrCat(layout.images, ": has no image named ", Quoted(stem)));
      }
      const auto own = annotations.find(stem);
      if (own == annotations.end()) unannotated.push_back(stem);
      list_.Add(layout.images, std::string(image->second),
                own == annotations.end() ? AnnotatedList::Annotation{stem} : own->second);
    }
    if (unannotated.empty()) return absl::OkStatus();
    list_.AskAboutMissingObjects(
        absl::StrCat(layout.annotations, ": has no XML file for ", unannotated.size(),
                     " of the split's images, such as ", Quoted(unannotated[0])));
    return absl::OkStatus();
  }

  absl::StatusOr<AnnotatedList> Finish() && {
    if (!input_.spec.classes_from().empty()) return std::move(list_);
    if (listed_.empty()) {
      LADLE_ASSIGN_OR_RETURN(listed_, At(input_.paths[0], OrderClasses(names_, input_.spec)));
    }
    for (const std::string& name : listed_) list_.categories[std::ssize(list_.categories)] = name;
    const std::set<std::string> known(listed_.begin(), listed_.end());
    for (const std::string& name : used_) {
      if (known.contains(name)) continue;
      return Invalid(input_.paths[0], ": it has the class ", Quoted(name), ", which ", numbered_by_,
                     " lacks; give each split the same classes_from, a file with a class a line");
    }
    return std::move(list_);
  }

 private:
  // By stem.
  using Annotations = std::map<std::string, AnnotatedList::Annotation, std::less<>>;

  // All are read, whatever the split, so that the splits number their classes alike.
  absl::StatusOr<Annotations> ReadAll(const Layout& layout) const {
    LADLE_ASSIGN_OR_RETURN(Entries entries, input_.List(layout.annotations));
    std::erase_if(entries, std::not_fn(IsXml));
    AnnotationFiles files;
    for (const FolderEntry& entry : entries) files.Add(layout.annotations, entry);
    const auto parse = [&](int i,
                           AnnotationFiles::Read read) -> absl::StatusOr<v1::AnnotatedImage> {
      LADLE_ASSIGN_OR_RETURN(const std::string text, read(i));
      return ParseVocXml(text, corners_from_);
    };
    const int count = static_cast<int>(entries.size());
    LADLE_ASSIGN_OR_RETURN(
        Names parsed, files.ParseAll(count, absl::StrCat(corners_from_), input_.storage, parse));
    Annotations annotations;
    for (int i = 0; i < count; ++i) {
      const std::string stem(StemOf(entries[i].name));
      annotations[stem] = {stem, std::move(parsed[i]), files.PathOf(i)};
    }
    return annotations;
  }

  static void ForEachObject(
      const Annotations& annotations,
      absl::FunctionRef<void(const std::string& path, const v1::AnnotatedObject&)> use) {
    v1::AnnotatedImage image;
    for (const auto& [stem, annotation] : annotations) {
      if (!image.ParseFromString(annotation.serialised)) continue;
      for (const v1::AnnotatedObject& object : image.objects()) use(annotation.path, object);
    }
  }

  absl::Status NoteClasses(const Layout& layout, const Annotations& annotations) {
    std::set<std::string> own;
    ForEachObject(annotations, [&](const std::string& path, const v1::AnnotatedObject& object) {
      own.insert(object.category_name());
      if (std::min(object.box(0), object.box(1)) < 0) AskAboutCorners(path);
    });
    used_.insert(own.begin(), own.end());
    if (!input_.spec.classes_from().empty() || !listed_.empty()) return absl::OkStatus();
    // A held-out folder may lack a class, and must number the others as its training folder does.
    LADLE_ASSIGN_OR_RETURN(const std::string twin, TrainingTwinOf(layout.root));
    std::optional<Layout> training;
    if (!twin.empty()) {
      LADLE_ASSIGN_OR_RETURN(training, FindLayout(twin, input_));
    }
    LADLE_RETURN_IF_ERROR(ReadListIn(training.value_or(layout).root, own));
    if (!listed_.empty()) return absl::OkStatus();
    if (!training) {
      names_.merge(own);
      return absl::OkStatus();
    }
    numbered_by_ = twin;
    LADLE_ASSIGN_OR_RETURN(const Annotations theirs, ReadAll(*training));
    ForEachObject(theirs, [&](auto&, auto& object) { names_.insert(object.category_name()); });
    return absl::OkStatus();
  }

  // labelme and labelImg leave a list of the classes.
  absl::Status ReadListIn(const std::string& folder, const std::set<std::string>& used) {
    LADLE_ASSIGN_OR_RETURN(const Entries entries, input_.List(folder));
    for (const std::string_view name : {"class_names.txt", "classes.txt", "labels.txt"}) {
      if (!std::ranges::binary_search(entries, name, {}, &FolderEntry::name)) continue;
      numbered_by_ = JoinPath(folder, name);
      LADLE_ASSIGN_OR_RETURN(listed_, ReadClassesFrom(numbered_by_, used, input_.spec));
      list_.images.notes.push_back("the classes are numbered by " + numbered_by_);
      break;
    }
    return absl::OkStatus();
  }

  void AskAboutCorners(const std::string& path) {
    if (input_.spec.decoder().has_corners_from() || std::exchange(has_asked_, true)) return;
    list_.images.questions.push_back(
        {absl::StrCat(path, ": a box starts before pixel 1, from which VOC counts; set `decoder: ",
                      "{corners_from: 0}` if the tool that wrote it counts from 0, as CVAT and ",
                      "labelme do, or else to 1"),
         /*is_about_labels=*/true});
  }

  absl::StatusOr<Names> ChooseStems(const Layout& layout, const std::string& split,
                                    const Annotations& annotations,
                                    const std::map<std::string_view, std::string_view>& images) {
    constexpr size_t kMaxListBytes = 1 << 30;
    LADLE_ASSIGN_OR_RETURN(const auto lists, FindImageSets(layout, input_));
    if (lists.empty()) {
      if (!split.empty()) return Invalid(layout.root, ": has no lists in ImageSets; remove split");
      if (annotations.empty() || !input_.spec.mask_path().empty()) return KeysOf(images);
      // They may show no object, or may not have been looked at yet, as in a pool.
      if (images.size() > annotations.size() && !input_.spec.has_file_type()) {
        list_.images.questions.push_back({absl::StrCat(
            layout.images, ": ", images.size() - annotations.size(), " of its images have no XML ",
            "file; set `file_type: voc` to leave them out, or `file_type: image_folder` to read ",
            "all the images without their objects")});
      }
      return KeysOf(annotations);
    }
    LADLE_ASSIGN_OR_RETURN(const Names chosen, At(layout.root, ChooseSplits(KeysOf(lists), split)));
    Names stems;
    for (const std::string& name : chosen) {
      const std::string& path = lists.at(name);
      LADLE_ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path, kMaxListBytes));
      LADLE_ASSIGN_OR_RETURN(const std::vector<std::string_view> lines, At(path, LinesOf(text)));
      for (const std::string_view line : lines) {
        if (line.empty() || IsBlankOrComment(line)) continue;
        stems.emplace_back(images.contains(line) || !HasImageExtension(line) ? line : StemOf(line));
      }
    }
    return stems;
  }

  const Input& input_;
  const int corners_from_;
  AnnotatedList list_;
  bool has_asked_ = false;
  // The classes of the dataset's own objects.
  std::set<std::string> used_;
  // The classes in order, if a file lists them, and otherwise those that are to be ordered.
  ClassNames listed_;
  std::set<std::string> names_;
  // The file or training folder that those come from, if any.
  std::string numbered_by_;
};

}  // namespace

absl::StatusOr<bool> AreVocFiles(const Input& input) {
  return AllPaths(input, [&](const std::string& path) -> absl::StatusOr<bool> {
    LADLE_ASSIGN_OR_RETURN(const auto layouts, FindLayouts(path, input));
    return !layouts.empty();
  });
}

ReaderOrError OpenVocFiles(const Input& input) {
  if (const int first = input.spec.decoder().corners_from(); first != 0 && first != 1) {
    return Invalid("decoder.corners_from is ", first, ", but must be 0 or 1");
  }
  Gatherer gatherer(input);
  for (const std::string& path : input.paths) {
    LADLE_ASSIGN_OR_RETURN(const auto layouts, FindLayouts(path, input));
    if (layouts.empty()) {
      return Invalid(path, ": is no folder with Annotations and JPEGImages, nor one with images ",
                     "and their XML files");
    }
    if (layouts.contains("")) {
      LADLE_RETURN_IF_ERROR(gatherer.Add(layouts.at(""), input.spec.split()));
      continue;
    }
    LADLE_ASSIGN_OR_RETURN(const Names chosen,
                           At(path, ChooseSplits(KeysOf(layouts), input.spec.split())));
    for (const std::string& name : chosen)
      LADLE_RETURN_IF_ERROR(gatherer.Add(layouts.at(name), ""));
  }
  LADLE_ASSIGN_OR_RETURN(AnnotatedList list, std::move(gatherer).Finish());
  return OpenAnnotated(std::move(list), /*apply_exif_orientation=*/false, input);
}

}  // namespace ladle
