#include "core/formats/table/mask_files.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "core/base/status.h"
#include "core/data/record_scan.h"
#include "core/formats/files/file_reader.h"
#include "core/formats/table/listed_files.h"
#include "core/formats/table/path_template.h"
#include "core/storage/listing.h"
#include "core/storage/paths.h"

namespace ladle {
namespace {

absl::StatusOr<std::string> TextOf(const Record& record, std::string_view key) {
  if (record.KindOf(key) == Record::Kind::kIntegers) {
    LADLE_ASSIGN_OR_RETURN(const Record::Integers numbers, record.Int64s(key));
    if (numbers.size() == 1) return absl::StrCat(numbers[0]);
  }
  LADLE_ASSIGN_OR_RETURN(const std::string_view text, record.Bytes(key));
  if (text.empty()) return Invalid(Quoted(key), " is empty");
  return std::string(text);
}

// `image` is the image's file name, or empty if the record does not tell it.
absl::StatusOr<std::string> ValueOf(std::string_view name, int64_t index, const Record& record,
                                    std::string_view image) {
  if (record.Has(name)) return TextOf(record, name);
  if (name == "index") return absl::StrCat(index);
  if (const size_t percent = name.find('%'); percent != std::string_view::npos) {
    const std::string_view suffix = name.substr(percent + 1);
    LADLE_ASSIGN_OR_RETURN(const std::string whole,
                           ValueOf(name.substr(0, percent), index, record, image));
    if (!whole.ends_with(suffix))
      return Invalid(Quoted(whole), " does not end in ", Quoted(suffix));
    return std::string(absl::StripSuffix(whole, suffix));
  }
  if (!image.empty()) {
    const std::string_view file = NameOf(image);
    if (name == "name") return std::string(file);
    if (name == "stem") return std::string(file.substr(0, file.rfind('.')));
    if (name == "folder") return file == image ? "." : std::string(FolderOf(image));
  }
  return Invalid("nothing is called ", Quoted(name), "; write ",
                 image.empty() ? "" : "{stem}, {name}, {folder} or ", "a field's key; ",
                 record.DescribeKeys());
}

struct Pair {
  std::string image;
  std::string mask;
};

absl::StatusOr<std::vector<Pair>> NameMasks(std::string_view pattern, const Reader& images,
                                            int threads) {
  LADLE_ASSIGN_OR_RETURN(const PathTemplate path,
                         PathTemplate::Parse(pattern, /*is_of_masks=*/true));
  const std::string& identity_key = images.declarations().identity_key;
  const std::string_view name_key = identity_key.empty() ? FileReader::kFileNameKey : identity_key;
  std::vector<Pair> pairs(images.manifest().num_records);
  const auto name = [&](int64_t index, const Record& record) -> absl::Status {
    auto& [image, mask] = pairs[index];
    if (record.Has(name_key)) image = record.Bytes(name_key).value_or("");
    LADLE_ASSIGN_OR_RETURN(mask, path.Fill([&](std::string_view field) {
      return ValueOf(field, index, record, image);
    }));
    absl::StrReplaceAll({{"/./", "/"}}, &mask);
    return absl::OkStatus();
  };
  LADLE_ASSIGN_OR_RETURN(const ScanDamage damage, ScanFields(images, threads, name));
  // No file stands for a bad record, so it cannot be skipped later.
  if (damage.count > 0) return absl::DataLossError(damage.first.message());
  return pairs;
}

// Images of one name in different folders would otherwise all get one folder's mask.
absl::Status CheckEachHasItsOwn(const std::vector<Pair>& pairs) {
  absl::flat_hash_map<std::string_view, std::string_view> image_of;
  image_of.reserve(pairs.size());
  for (const auto& [image, mask] : pairs) {
    const std::string_view first = image_of.emplace(mask, image).first->second;
    if (FolderOf(first) == FolderOf(image)) continue;
    return Invalid(Quoted(first), " and ", Quoted(image), " would both have the mask ",
                   Quoted(mask), "; tell them apart with {folder}");
  }
  return absl::OkStatus();
}

ReaderOrError OpenNamedFiles(const Input& input, const Reader& images) {
  const std::string& text = input.spec.mask_path();
  LADLE_ASSIGN_OR_RETURN(std::vector<Pair> pairs,
                         NameMasks(text, images, input.storage.index_threads));
  for (auto& [image, mask] : pairs) {
    if (mask.starts_with("~/") || IsBucketPath(mask)) mask = ResolvePath(input.base, mask);
  }
  if (absl::StrContains(text, "{stem") || absl::StrContains(text, "{name")) {
    LADLE_RETURN_IF_ERROR(CheckEachHasItsOwn(pairs));
  }
  const std::string base = input.base.empty() ? "." : input.base.string();
  ImageList list;
  ListedFiles files(/*table_path=*/"", base, base, input.storage, list);
  for (const Pair& pair : pairs) LADLE_RETURN_IF_ERROR(files.Add(pair.mask, /*line=*/0));
  // The paths name the cached checksums, which must not replace those of the images.
  Input masks = input;
  masks.paths = {input.paths.front(), JoinPath(base, text)};
  ReaderOrError opened = FileReader::Open(std::move(list), masks);
  if (!absl::IsNotFound(opened.status())) return opened;
  return WithMessage(opened.status(),
                     absl::StrCat(opened.status().message(), "; every image needs a mask, so list ",
                                  "those that have one in a table, and make the rest a dataset "
                                  "without mask_path"));
}

}  // namespace

absl::StatusOr<std::vector<std::string>> FillMaskPath(std::string_view pattern,
                                                      const Reader& images, int threads) {
  LADLE_ASSIGN_OR_RETURN(std::vector<Pair> pairs, NameMasks(pattern, images, threads));
  std::vector<std::string> masks;
  masks.reserve(pairs.size());
  for (Pair& pair : pairs) masks.push_back(std::move(pair.mask));
  return masks;
}

ReaderOrError OpenMaskFiles(const Input& input, const Reader& images) {
  if (input.spec.mask_path().empty()) return nullptr;
  if (!input.spec.mask_field_key().empty()) {
    return Invalid("mask_path and mask_field_key both say where the masks are; remove one");
  }
  return At("mask_path", OpenNamedFiles(input, images));
}

}  // namespace ladle
