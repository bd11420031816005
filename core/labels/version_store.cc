#include "core/labels/version_store.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "core/base/choices.h"
#include "core/base/hash.h"
#include "core/base/random.h"
#include "core/base/status.h"

namespace ladle {
namespace {

constexpr std::string_view kPublished = ".labels";
constexpr std::string_view kDraft = ".draft";
constexpr std::string_view kUpgrade = ".identities";
// Before the name of a draft's base, this makes that of an empty file in the draft's folder.
constexpr std::string_view kBaseMark = "base-";

std::string FileOf(const std::string& version) { return absl::StrCat(version, kPublished); }
std::string DraftFolderOf(const std::string& version) { return absl::StrCat(version, kDraft); }
std::string UpgradeOf(const std::string& version) { return absl::StrCat(version, kUpgrade); }

void AddCounts(const LabelVersion::Counts& counts, v1::LabelVersionInfo& info) {
  info.set_num_scored(counts.labeled);
  info.set_num_changed(counts.changed);
  info.set_num_removed(counts.removed);
  info.set_num_corrected(counts.corrected);
  info.set_num_excluded(counts.excluded);
}

absl::Status DescribeDraft(const Folder& folder, v1::LabelVersionInfo& info) {
  LADLE_ASSIGN_OR_RETURN(const DraftListing listing, DraftListing::Read(folder));
  for (const int rank : listing.OpenRanks()) info.add_open_ranks(rank);
  info.set_num_classes(listing.format.value_or(RowFormat()).num_classes);
  info.set_top_k(listing.format.value_or(RowFormat()).top_k);
  info.set_kind(listing.format.value_or(RowFormat()).kind);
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
  absl::Status status = DescribePublished(version, info);
  if (absl::IsNotFound(status) && !info.published()) {
    status = DescribeDraft(folder_.Subfolder(DraftFolderOf(version)), info);
    info.set_base(BaseOfDraft(version).value_or(""));
  }
  info.set_error(AsUtf8(status.message()));
  return info;
}

absl::Status VersionStore::DescribePublished(const std::string& version,
                                             v1::LabelVersionInfo& info) const {
  LADLE_ASSIGN_OR_RETURN(const auto file, folder_.Open(FileOf(version)));
  info.set_published(true);
  info.set_bytes(file->size());
  LADLE_ASSIGN_OR_RETURN(const VersionSummary summary, VersionSummary::Read(*file));
  const v1::LabelFileHeader& header = summary.header;
  info.set_hash(HashAsText(summary.hash));
  info.set_num_records(header.num_records());
  info.set_num_scored(header.num_scored());
  info.set_base(header.base());
  LADLE_ASSIGN_OR_RETURN(const Stack stack, OpenStack(version));
  const auto is_teachers = [](const VersionLayer& layer) {
    return !layer.labels.summary().header.is_corrections();
  };
  const auto teacher = std::ranges::find_if(stack.layers, is_teachers);
  const RowFormat format =
      (teacher == stack.layers.end() ? summary : teacher->labels.summary()).format();
  info.set_num_classes(format.embedding_size > 0 ? 0 : format.num_classes);
  info.set_top_k(format.top_k);
  info.set_num_augmentations(format.num_augmentations);
  info.set_embedding_size(format.embedding_size);
  info.set_kind(format.kind);
  const VersionLayer& own = stack.layers.back();
  info.set_needs_upgrade(!own.has_identities());
  LADLE_RETURN_IF_ERROR(own.CheckMayFit(data_));
  if (stack.layers.size() == 1 && is_teachers(own) && own.Describes(data_)) return absl::OkStatus();
  LADLE_ASSIGN_OR_RETURN(const LabelVersion::Counts counts, CountsOf(version, stack.key));
  info.set_num_records(data_.num_records);
  AddCounts(counts, info);
  return absl::OkStatus();
}

absl::StatusOr<LabelVersion::Counts> VersionStore::CountsOf(const std::string& version,
                                                            const std::string& key) const {
  constexpr size_t kMaxKept = 4096;
  {
    const absl::MutexLock lock(counts_mu_);
    if (const auto known = counts_.find(key); known != counts_.end()) return known->second;
  }
  const absl::StatusOr<std::shared_ptr<const LabelVersion>> opened = Open(version);
  // Any other error may pass.
  if (!opened.ok() && !absl::IsFailedPrecondition(opened.status())) return opened.status();
  const absl::MutexLock lock(counts_mu_);
  if (counts_.size() >= kMaxKept) counts_.clear();
  if (opened.ok()) return counts_[key] = (*opened)->counts();
  return counts_[key] = opened.status();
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

absl::StatusOr<VersionLayer> VersionStore::OpenLayer(const std::string& version) const {
  const auto file = folder_.Open(FileOf(version));
  if (absl::IsNotFound(file.status())) return NotPublished(version);
  LADLE_RETURN_IF_ERROR(file.status());
  LADLE_ASSIGN_OR_RETURN(VersionFile labels, VersionFile::Open(*file));
  VersionLayer layer = {std::move(labels)};
  if (layer.has_identities()) return layer;
  const auto added = folder_.Open(UpgradeOf(version));
  if (absl::IsNotFound(added.status())) return layer;
  LADLE_RETURN_IF_ERROR(added.status());
  LADLE_ASSIGN_OR_RETURN(VersionFile upgrade, VersionFile::Open(*added));
  // An older release leaves this file behind when it deletes a version, and may use the name again.
  const auto& [header, hash] = layer.labels.summary();
  if (upgrade.summary().header.identities_of() == hash &&
      upgrade.summary().header.num_scored() == header.num_records()) {
    layer.upgrade = std::move(upgrade);
  }
  return layer;
}

absl::StatusOr<VersionStore::Stack> VersionStore::OpenStack(const std::string& version) const {
  Stack stack;
  LADLE_ASSIGN_OR_RETURN(VersionLayer layer, OpenLayer(version));
  while (true) {
    absl::StrAppend(&stack.key, layer.labels.file().path(), "/", layer.labels.summary().hash, "/",
                    layer.labels.file().version(), "/", layer.has_identities(), "\n");
    const v1::LabelFileHeader header = layer.labels.summary().header;
    stack.layers.push_back(std::move(layer));
    if (header.base().empty()) break;
    LADLE_RETURN_IF_ERROR(CheckVersionName(header.base()));
    absl::StatusOr<VersionLayer> base = OpenLayer(header.base());
    if (!base.ok() && !absl::IsNotFound(base.status())) return base.status();
    if (!base.ok() || base->labels.summary().hash != header.base_hash() ||
        stack.layers.size() == LabelVersion::kMaxLayers) {
      return absl::FailedPreconditionError(absl::StrCat(
          "label version ", Quoted(version), " rests on ", Quoted(header.base()), " with the hash ",
          HashAsText(header.base_hash()), ", which is ", base.ok() ? "another one now" : "gone",
          "; put ", folder_.PathOf(FileOf(header.base())), " back"));
    }
    layer = *std::move(base);
  }
  std::ranges::reverse(stack.layers);
  return stack;
}

absl::StatusOr<std::shared_ptr<const LabelVersion>> VersionStore::Open(
    const std::string& version, std::span<const std::string> corrections) const {
  Stack stack;
  VersionSummary own;
  if (!version.empty()) {
    LADLE_ASSIGN_OR_RETURN(stack, OpenStack(version));
    own = stack.layers.back().labels.summary();
  }
  uint64_t hash = own.hash;
  for (const std::string& name : corrections) {
    LADLE_ASSIGN_OR_RETURN(Stack list, OpenStack(name));
    hash = Scramble(hash) + list.layers.back().labels.summary().hash;
    absl::StrAppend(&stack.key, "+", list.key);
    const size_t before = stack.layers.size();
    for (VersionLayer& layer : list.layers) {
      if (layer.labels.summary().header.is_corrections()) stack.layers.push_back(std::move(layer));
    }
    if (stack.layers.size() == before) {
      return Invalid("label version ", Quoted(name), " is a teacher's, and has no corrections");
    }
  }
  return versions_.Get(
      stack.key, [&] { return LabelVersion::Load(std::move(stack.layers), own, hash, data_); });
}

absl::StatusOr<std::shared_ptr<const LabelVersion>> VersionStore::OpenAsBase(
    const std::string& base) const {
  LADLE_RETURN_IF_ERROR(CheckVersionName(base));
  LADLE_RETURN_IF_ERROR(Upgrade(base).status());
  LADLE_ASSIGN_OR_RETURN(const Stack stack, OpenStack(base));
  if (stack.layers.size() < LabelVersion::kMaxLayers) return Open(base);
  return Invalid("it is the last of ", LabelVersion::kMaxLayers, " versions that rest on one ",
                 "another, which is the limit; score all the records again");
}

absl::StatusOr<bool> VersionStore::Upgrade(const std::string& version) const {
  LADLE_ASSIGN_OR_RETURN(const VersionLayer layer, OpenLayer(version));
  if (layer.has_identities()) return false;
  LADLE_RETURN_IF_ERROR(layer.CheckMayFit(data_));
  LADLE_RETURN_IF_ERROR(folder_.Remove(UpgradeOf(version)));
  absl::Status status = folder_.Create(UpgradeOf(version), [&](Folder::Append append) {
    return VersionWriter::WriteIdentities(data_, layer.labels.summary(), append);
  });
  if (!status.ok() && !absl::IsAlreadyExists(status)) return status;
  return true;
}

absl::StatusOr<std::shared_ptr<const RecordKeys>> VersionStore::keys() const {
  return keys_.Get("", [&]() -> absl::StatusOr<std::shared_ptr<const RecordKeys>> {
    LADLE_ASSIGN_OR_RETURN(RecordKeys keys, RecordKeys::Open(data_.dataset, *data_.identities));
    return std::make_shared<const RecordKeys>(std::move(keys));
  });
}

absl::StatusOr<std::string> VersionStore::BaseOfDraft(const std::string& version) const {
  LADLE_ASSIGN_OR_RETURN(const std::vector<std::string> names,
                         folder_.Subfolder(DraftFolderOf(version)).List());
  std::string base;
  for (std::string_view name : names) {
    if (!absl::ConsumePrefix(&name, kBaseMark)) continue;
    if (!base.empty()) return Invalid("its writers disagree on the base; delete the version");
    base = name;
  }
  return base;
}

absl::StatusOr<std::string> VersionStore::BaseOf(const std::string& version) const {
  const auto file = folder_.Open(FileOf(version));
  if (absl::IsNotFound(file.status())) return BaseOfDraft(version);
  LADLE_RETURN_IF_ERROR(file.status());
  LADLE_ASSIGN_OR_RETURN(const VersionSummary summary, VersionSummary::Read(**file));
  return summary.header.base();
}

absl::Status VersionStore::SettleBase(const std::string& version, const std::string& base) const {
  LADLE_ASSIGN_OR_RETURN(std::string settled, BaseOf(version));
  if (settled.empty() && !base.empty()) {
    const absl::Status marked =
        folder_.Subfolder(DraftFolderOf(version)).Touch(absl::StrCat(kBaseMark, base));
    // A version that is published has no folder to mark.
    LADLE_ASSIGN_OR_RETURN(const bool published, IsPublished(version));
    if (!published) LADLE_RETURN_IF_ERROR(marked);
    LADLE_ASSIGN_OR_RETURN(settled, BaseOf(version));
  }
  if (settled == base) return absl::OkStatus();
  const auto told = [](const std::string& name) { return name.empty() ? "none" : Quoted(name); };
  return Invalid("its base is ", told(settled), ", not ", told(base),
                 "; delete the version, or choose a new name");
}

absl::Status VersionStore::Delete(const std::string& version) {
  LADLE_ASSIGN_OR_RETURN(const std::vector<std::string> names, Names());
  if (!std::ranges::binary_search(names, version)) return NotPublished(version);
  std::vector<std::string> dependents;
  for (const std::string& name : names) {
    const absl::StatusOr<std::string> base = BaseOf(name);
    // One that is damaged needs nothing any more, but one that cannot be reached may.
    if (absl::IsUnavailable(base.status())) return base.status();
    if (name != version && base.value_or("") == version) dependents.push_back(name);
  }
  if (!dependents.empty()) {
    return Invalid("label version ", Quoted(version), " is the base of ", QuotedList(dependents),
                   "; delete ", dependents.size() == 1 ? "that" : "those", " first");
  }
  // In this order, an interruption cannot leave a draft that would be published once more.
  LADLE_RETURN_IF_ERROR(RemoveDraft(version));
  LADLE_RETURN_IF_ERROR(folder_.RemoveUnfinished(FileOf(version)));
  LADLE_RETURN_IF_ERROR(folder_.Remove(FileOf(version)));
  return folder_.Remove(UpgradeOf(version));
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
  const absl::Status status = folder_.Create(FileOf(version), [&](Folder::Append append) {
    LADLE_ASSIGN_OR_RETURN(const std::string name, BaseOfDraft(version));
    if (name.empty()) return draft.WriteTo(append, imported, nullptr);
    LADLE_ASSIGN_OR_RETURN(const auto opened, At("base", OpenAsBase(name)));
    const VersionBase base = {name, opened->hash(), opened->format()};
    return draft.WriteTo(append, imported, &base);
  });
  if (status.ok()) folder_.RemoveUnfinished(FileOf(version)).IgnoreError();
  if (status.ok() || absl::IsAlreadyExists(status)) return absl::OkStatus();
  // Another replica may have published first, and removed our unfinished file.
  return IsPublished(version).value_or(false) ? absl::OkStatus() : status;
}

absl::Status VersionStore::Publish(const std::string& version, std::string_view content) const {
  LADLE_ASSIGN_OR_RETURN(const std::vector<std::string> names, Names());
  if (!std::ranges::binary_search(names, version)) {
    const absl::Status status =
        folder_.Create(FileOf(version), [&](Folder::Append append) { return append(content); });
    if (!absl::IsAlreadyExists(status)) return status;
  }
  const auto file = folder_.Open(FileOf(version));
  if (!absl::IsNotFound(file.status())) {
    LADLE_RETURN_IF_ERROR(file.status());
    if ((*file)->size() == content.size()) {
      LADLE_ASSIGN_OR_RETURN(const std::string stored, ReadExactly(**file, 0, content.size()));
      if (stored == content) return absl::OkStatus();
    }
  }
  return Invalid("label version ", Quoted(version),
                 " exists and cannot change; choose a new name, ",
                 "with that one as its base to add to it, or delete it first");
}

absl::Status VersionStore::RemoveDraft(const std::string& version) const {
  LADLE_RETURN_IF_ERROR(Draft::End(folder_.Subfolder(DraftFolderOf(version))));
  return folder_.Remove(DraftFolderOf(version));
}

}  // namespace ladle
