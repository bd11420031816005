#include "core/labels/version_store.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "core/base/choices.h"
#include "core/base/hash.h"
#include "core/base/status.h"

namespace ladle {
namespace {

constexpr std::string_view kPublished = ".labels";
constexpr std::string_view kDraft = ".draft";

std::string FileOf(const std::string& version) { return absl::StrCat(version, kPublished); }
std::string DraftFolderOf(const std::string& version) { return absl::StrCat(version, kDraft); }

absl::Status DescribePublished(const File& file, const LabeledData& data,
                               v1::LabelVersionInfo& info) {
  info.set_published(true);
  info.set_bytes(file.size());
  LADLE_ASSIGN_OR_RETURN(const VersionSummary summary, VersionSummary::Read(file));
  info.set_hash(HashAsText(summary.hash));
  info.set_num_records(summary.header.num_records());
  info.set_num_scored(summary.header.num_scored());
  info.set_num_classes(summary.header.num_classes());
  info.set_top_k(summary.header.top_k());
  return summary.CheckDescribes(data);
}

absl::Status DescribeDraft(const Folder& folder, v1::LabelVersionInfo& info) {
  LADLE_ASSIGN_OR_RETURN(const DraftListing listing, DraftListing::Read(folder));
  for (const int rank : listing.OpenRanks()) info.add_open_ranks(rank);
  info.set_num_classes(listing.format.value_or(RowFormat()).num_classes);
  info.set_top_k(listing.format.value_or(RowFormat()).top_k);
  if (listing.ids.empty())
    return Invalid("it was deleted, but a writer left files behind; delete it again");
  if (listing.has_conflict) return Invalid("its ranks wrote conflicting rows; delete it");
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckVersionName(const std::string& version) {
  constexpr size_t kMaxBytes = 100;
  const auto is_allowed = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("._-").find(c) != std::string_view::npos;
  };
  if (!version.empty() && version.size() <= kMaxBytes && absl::ascii_isalnum(version[0]) &&
      std::ranges::all_of(version, is_allowed)) {
    return absl::OkStatus();
  }
  return Invalid(Quoted(version), " cannot name a label version; use up to ", kMaxBytes,
                 " letters, digits, '.', '_' and '-', starting with a letter or digit");
}

absl::StatusOr<std::vector<std::string>> VersionStore::Names() const {
  LADLE_ASSIGN_OR_RETURN(const std::vector<std::string> entries, folder_.List());
  std::set<std::string> names;
  for (std::string_view name : entries) {
    if ((absl::ConsumeSuffix(&name, kPublished) || absl::ConsumeSuffix(&name, kDraft)) &&
        CheckVersionName(std::string(name)).ok()) {
      names.emplace(name);
    }
  }
  return std::vector(names.begin(), names.end());
}

absl::StatusOr<std::vector<v1::LabelVersionInfo>> VersionStore::List() const {
  LADLE_ASSIGN_OR_RETURN(const std::vector<std::string> names, Names());
  std::vector<v1::LabelVersionInfo> versions;
  versions.reserve(names.size());
  for (const std::string& name : names) versions.push_back(Describe(name));
  return versions;
}

v1::LabelVersionInfo VersionStore::Describe(const std::string& version) const {
  v1::LabelVersionInfo info;
  info.set_version(version);
  const auto file = folder_.Open(FileOf(version));
  absl::Status status = file.status();
  if (file.ok()) status = DescribePublished(**file, data_, info);
  if (absl::IsNotFound(status))
    status = DescribeDraft(folder_.Subfolder(DraftFolderOf(version)), info);
  info.set_error(AsUtf8(status.message()));
  return info;
}

absl::StatusOr<bool> VersionStore::IsPublished(const std::string& version) const {
  absl::Status status = folder_.Open(FileOf(version)).status();
  if (status.ok() || absl::IsNotFound(status)) return status.ok();
  return status;
}

absl::Status VersionStore::NotPublished(const std::string& version) const {
  LADLE_ASSIGN_OR_RETURN(const std::vector<std::string> names, Names());
  if (!std::ranges::binary_search(names, version)) {
    return absl::NotFoundError(UnknownName("label version", version, names));
  }
  const v1::LabelVersionInfo info = Describe(version);
  if (!info.error().empty()) {
    return absl::NotFoundError(absl::StrCat("label version ", Quoted(version), ": ", info.error()));
  }
  return absl::NotFoundError(absl::StrCat(
      "label version ", Quoted(version), " is not published yet; ",
      info.open_ranks().empty()
          ? "its last rank is still closing, or must close again"
          : "these ranks have not closed their parts: " + absl::StrJoin(info.open_ranks(), ", ")));
}

absl::StatusOr<std::shared_ptr<const LabelVersion>> VersionStore::Open(const std::string& version) {
  const auto file = folder_.Open(FileOf(version));
  if (absl::IsNotFound(file.status())) return NotPublished(version);
  LADLE_RETURN_IF_ERROR(file.status());
  const std::string& path = (*file)->path();
  LADLE_ASSIGN_OR_RETURN(const VersionSummary summary, At(path, VersionSummary::Read(**file)));
  LADLE_RETURN_IF_ERROR(At(path, summary.CheckDescribes(data_)));
  return versions_.Get(absl::StrCat(version, "/", summary.hash, "/", (*file)->version()),
                       [&] { return At(path, LabelVersion::Load(*file, summary)); });
}

absl::Status VersionStore::Delete(const std::string& version) {
  LADLE_ASSIGN_OR_RETURN(const std::vector<std::string> names, Names());
  if (!std::ranges::binary_search(names, version)) return NotPublished(version);
  // In this order, an interruption cannot leave a draft that would be published once more.
  LADLE_RETURN_IF_ERROR(RemoveDraft(version));
  LADLE_RETURN_IF_ERROR(folder_.RemoveUnfinished(FileOf(version)));
  return folder_.Remove(FileOf(version));
}

std::shared_ptr<Draft> VersionStore::DraftOf(const std::string& version) {
  return *drafts_.Get(version, [&]() -> absl::StatusOr<std::shared_ptr<Draft>> {
    return std::make_shared<Draft>(folder_.Subfolder(DraftFolderOf(version)), data_, threads_);
  });
}

absl::Status VersionStore::Publish(const std::string& version, const Draft& draft, bool imported) {
  // Pieces are removed only after publishing. So if this finds no version, the draft saw them all.
  LADLE_ASSIGN_OR_RETURN(const bool published, IsPublished(version));
  if (published) return absl::OkStatus();
  const absl::Status status = folder_.Create(
      FileOf(version), [&](Folder::Append append) { return draft.WriteTo(append, imported); });
  if (status.ok()) folder_.RemoveUnfinished(FileOf(version)).IgnoreError();
  if (status.ok() || absl::IsAlreadyExists(status)) return absl::OkStatus();
  // Another replica may have published first, and removed our unfinished file.
  return IsPublished(version).value_or(false) ? absl::OkStatus() : status;
}

absl::Status VersionStore::RemoveDraft(const std::string& version) const {
  LADLE_RETURN_IF_ERROR(Draft::End(folder_.Subfolder(DraftFolderOf(version))));
  return folder_.Remove(DraftFolderOf(version));
}

}  // namespace ladle
