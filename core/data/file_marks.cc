#include "core/data/file_marks.h"

#include <algorithm>
#include <array>
#include <deque>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "core/base/status.h"
#include "core/storage/listing.h"

namespace ladle {
namespace {

using std::string_view_literals::operator""sv;

constexpr std::string_view kZip = "PK\x03\x04";
constexpr std::string_view kLfsPointer = "version https://git-lfs";

constexpr std::string_view kPackRecords =
    "read its records in Python and give them to ladle.pack(records, folder)";
constexpr std::string_view kUnpack = "unpack it and name the folder";

// After its protocol's number, a pickle starts a frame, a dict, a list, a tuple or an object.
bool IsPickle(std::string_view start) {
  return start.size() > 2 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5 &&
         absl::StrContains("\x95}](c\x8a", start[2]);
}

// A file is of the format if it has all the marks that are given.
struct UnreadFormat {
  bool Matches(std::string_view start, std::string_view file_name) const {
    return start.size() >= offset && start.substr(offset).starts_with(magic) &&
           (ending.empty() || absl::EndsWithIgnoreCase(file_name, ending)) &&
           (has_mark == nullptr || has_mark(start));
  }
  std::string Describe() const {
    return absl::StrCat(
        "it is ", what,
        annotates_images ? "; to read its objects, " : ", which Ladle does not read in place; ",
        way_forward);
  }

  std::string_view what;
  std::string_view magic = {};
  size_t offset = 0;
  std::string_view ending = {};
  bool (*has_mark)(std::string_view start) = nullptr;
  std::string_view way_forward = kPackRecords;
  // Then Ladle does read it, if `input_path` names it rightly.
  bool annotates_images = false;
};

// Null if the file is of none. Several formats are zip archives, so the first match counts.
const UnreadFormat* UnreadFormatOf(std::string_view start, std::string_view file_name) {
  constexpr std::string_view kToParquet =
      "write it as Parquet, as datasets.load_from_disk(folder).to_parquet(file) does for one split";
  static constexpr auto kFormats = std::to_array<UnreadFormat>({
      {.what = "an Arrow IPC stream, as Hugging Face's save_to_disk writes",
       .magic = "\xff\xff\xff\xff",
       .ending = ".arrow",
       .way_forward = kToParquet},
      {.what = "an Arrow IPC (Feather) file",
       .magic = "ARROW1",
       .way_forward = "write it as Parquet with pyarrow.parquet.write_table"},
      {.what = "an LMDB database", .magic = "\xde\xc0\xef\xbe", .offset = 16},
      {.what = "part of a LevelDB database", .magic = "MANIFEST-"},
      {.what = "an SQLite database", .magic = "SQLite format 3"},
      {.what = "an HDF5 file", .magic = "\x89HDF\r\n\x1a\n"},
      {.what = "a MATLAB file", .magic = "MATLAB "},
      {.what = "a NumPy array",
       .magic = "\x93NUMPY",
       .way_forward = "make shards of it with `ladle pack images.npy FOLDER --labels labels.npy`"},
      {.what = "a NumPy .npz archive",
       .magic = kZip,
       .ending = ".npz",
       .way_forward = "unzip it, and run `ladle pack images.npy FOLDER --labels labels.npy`"},
      {.what = "an IDX file, as MNIST comes in", .magic = "\0\0\x08\x03"sv},
      {.what = "an MXNet RecordIO file", .magic = "\x0a\x23\xd7\xce"},
      {.what = "an Avro file", .magic = "Obj\x01"},
      {.what = "an FFCV file", .ending = ".beton"},
      {.what = "a shard of MosaicML's MDS", .ending = ".mds"},
      {.what = "a shard of MosaicML's MDS", .ending = ".mds.zstd"},
      {.what = "part of a Lance dataset", .ending = ".lance"},
      {.what = "a safetensors file", .ending = ".safetensors"},
      {.what = "a file from torch.save", .magic = kZip, .ending = ".pt"},
      {.what = "a file from torch.save", .magic = kZip, .ending = ".pth"},
      {.what = "a Python pickle", .has_mark = IsPickle},
      {.what = "an Excel workbook",
       .magic = kZip,
       .ending = ".xlsx",
       .way_forward = "save it as CSV"},
      {.what = "a zip archive", .magic = kZip, .way_forward = kUnpack},
      {.what = "a 7-Zip archive", .magic = "7z\xbc\xaf\x27\x1c", .way_forward = kUnpack},
      {.what = "a RAR archive", .magic = "Rar!\x1a\x07", .way_forward = kUnpack},
      {.what = "COCO JSON",
       .ending = ".json",
       .has_mark = IsCocoJson,
       .way_forward = "set input_path to this file",
       .annotates_images = true},
      {.what = "YOLO's data.yaml",
       .ending = "ml",  // Both .yaml and .yml.
       .has_mark = IsYoloYaml,
       .way_forward = "set input_path to this file",
       .annotates_images = true},
      {.what = "Pascal VOC XML",
       .ending = ".xml",
       .has_mark = IsVocXml,
       .way_forward = "set input_path to the folder that holds Annotations and JPEGImages, or the "
                      "images and their XML files together",
       .annotates_images = true},
  });
  if (start.starts_with(kLfsPointer)) return nullptr;
  const auto* found = std::ranges::find_if(
      kFormats, [&](const UnreadFormat& format) { return format.Matches(start, file_name); });
  return found == kFormats.end() ? nullptr : found;
}

struct FolderSample {
  std::vector<std::string> other_files;
  bool has_images = false;
};

// The limits keep a look at a huge tree, or into a bucket, short.
FolderSample SampleFolder(const std::string& root) {
  constexpr size_t kMaxFolders = 16;
  constexpr size_t kMaxFilesInEach = 8;
  FolderSample sample;
  std::deque<std::string> folders = {root};
  for (size_t i = 0; i < std::min(folders.size(), kMaxFolders); ++i) {
    const size_t limit = sample.other_files.size() + kMaxFilesInEach;
    for (const FolderEntry& entry : ListFolder(folders[i]).value_or(std::vector<FolderEntry>())) {
      if (entry.is_folder) {
        folders.push_back(JoinPath(folders[i], entry.name));
      } else if (HasImageExtension(entry.name)) {
        sample.has_images = true;
      } else if (sample.other_files.size() < limit) {
        sample.other_files.push_back(JoinPath(folders[i], entry.name));
      }
    }
  }
  return sample;
}

}  // namespace

// Its tables come in any order, and the first may be far longer than `start`.
bool IsCocoJson(std::string_view start) {
  std::string text(start);
  std::erase_if(text, absl::ascii_isspace);
  return std::ranges::any_of(
      std::array{R"("images":[{)", R"("annotations":[{)", R"("categories":[{)", R"("licenses":[{)"},
      [&](const char* table) { return absl::StrContains(text, table); });
}

bool IsYoloYaml(std::string_view start) {
  const auto has =
      [text = absl::StrCat("\n", absl::StripPrefix(start, "\xef\xbb\xbf"))](std::string_view key) {
        return absl::StrContains(text, absl::StrCat("\n", key, ":"));
      };
  const bool has_classes = has("names") || has("nc");
  return has("train") ? has_classes || has("val") : has_classes && (has("val") || has("test"));
}

bool IsVocXml(std::string_view start) { return absl::StrContains(start, "<annotation"); }

absl::StatusOr<std::string> StartOf(const File& file) {
  // The AWS SDK reads the reason for a refusal into the same buffer, so it must not be much
  // smaller.
  std::string start(4096, '\0');
  LADLE_ASSIGN_OR_RETURN(const size_t count, file.ReadAt(0, absl::MakeSpan(start)));
  start.resize(count);
  return start;
}

absl::StatusOr<std::string> StartOf(const std::string& path, const Storage& storage) {
  LADLE_ASSIGN_OR_RETURN(const auto file, At(path, File::Open(path, storage)));
  return At(path, StartOf(*file));
}

std::string DescribeStart(std::string_view start) {
  static constexpr auto kMarks = std::to_array<std::array<std::string_view, 2>>({
      {kLfsPointer, "it is a Git LFS pointer, so run git lfs pull"},
      {"\x1f\x8b", "it is compressed again, or its GZIP header is damaged"},
      {"\x28\xb5\x2f\xfd", "it is compressed with Zstandard, so unpack it"},
      {"\xfd\x37zXZ", "it is compressed with XZ, so unpack it"},
      {"BZh", "it is compressed with bzip2, so unpack it"},
  });
  constexpr size_t kShownBytes = 40;
  std::string text = absl::StrCat("starts with ", Quoted(start.substr(0, kShownBytes)));
  for (const auto& [mark, meaning] : kMarks) {
    if (start.starts_with(mark)) absl::StrAppend(&text, "; ", meaning);
  }
  if (const UnreadFormat* format = UnreadFormatOf(start, "")) {
    absl::StrAppend(&text, "; ", format->Describe());
  }
  return text;
}

std::optional<UnreadFile> FindUnreadFile(const std::string& path, const Storage& storage) {
  const FolderSample sample = IsFolder(path) ? SampleFolder(path) : FolderSample{{path}};
  for (const std::string& file : sample.other_files) {
    const absl::StatusOr<std::string> start = StartOf(file, storage);
    const UnreadFormat* format = start.ok() ? UnreadFormatOf(*start, NameOf(file)) : nullptr;
    if (format == nullptr || (sample.has_images && !format->annotates_images)) continue;
    return UnreadFile{absl::StrCat(file, ": ", format->Describe()), sample.has_images};
  }
  return std::nullopt;
}

absl::Status WithUnreadFormat(const absl::Status& error, const std::string& path,
                              const Storage& storage) {
  if (error.ok() || absl::IsUnavailable(error)) return error;
  const std::optional<UnreadFile> unread = FindUnreadFile(path, storage);
  if (!unread) return error;
  if (!unread->is_beside_images) return WithMessage(error, unread->description);
  return WithMessage(error, absl::StrCat(error.message(), "; note ", unread->description));
}

}  // namespace ladle
