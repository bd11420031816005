#include "core/formats/webdataset/sample_record.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/choices.h"
#include "core/base/status.h"
#include "core/data/json_fields.h"
#include "core/storage/listing.h"

namespace ladle {
namespace {

using Member = TarSample::Member;

constexpr std::string_view kImageKey = "image";
// Parsing takes some ten times a document's size, outside the memory budget.
constexpr size_t kMaxJsonBytes = 16 << 20;

// As WebDataset's writer encodes them.
constexpr auto kIntegerExtensions =
    std::to_array<std::string_view>({"cls", "cls2", "class", "count", "index", "inx", "id"});
constexpr auto kPickleExtensions =
    std::to_array<std::string_view>({"pkl", "pickle", "pyd", "pth", "pt"});

std::string_view LastExtension(std::string_view field) {
  return field.substr(field.rfind('.') + 1);
}

bool IsPickle(std::string_view field) {
  return std::ranges::count(kPickleExtensions, LastExtension(absl::StripSuffix(field, ".gz"))) > 0;
}

// A longer field, such as seg.png, is often a mask, so it is the image only if the settings say so.
bool IsPlainImage(const Member& member) {
  return member.field == "img" || member.field == kImageKey ||
         (!absl::StrContains(member.field, '.') && HasImageExtension("." + member.field));
}

absl::Status NoImage(const TarSample& sample, const SampleSettings& settings) {
  std::vector<std::string> fields;
  for (const Member& member : sample.members) fields.push_back(member.field);
  return BadRecord(absl::StrCat(
      "has no ", settings.image_fields.empty() ? "image" : Quoted(settings.image_key), ", only ",
      QuotedList(fields),
      "; if one of those is the image, set image_field_key to it, and if the image lies elsewhere "
      "in the tar, make the tar again with --sort=name"));
}

// Null if there is none.
absl::StatusOr<const Member*> FindImage(const TarSample& sample, const SampleSettings& settings) {
  const auto& members = sample.members;
  for (const std::string& field : settings.image_fields) {
    const auto found = std::ranges::find(members, field, &Member::field);
    if (found != members.end()) return &*found;
  }
  if (!settings.image_fields.empty()) return nullptr;
  const auto first = std::ranges::find_if(members, IsPlainImage);
  if (first == members.end()) return nullptr;
  const auto second = std::find_if(first + 1, members.end(), IsPlainImage);
  if (second == members.end()) return &*first;
  return Invalid("has the images ", Quoted(first->field), " and ", Quoted(second->field),
                 "; set image_field_key to the one to read");
}

}  // namespace

SampleSettings::SampleSettings(const v1::Dataset& spec)
    : image_key(spec.image_field_key().empty() ? kImageKey : spec.image_field_key()),
      label_key(spec.label_field_key()),
      passes_over_pickles(!spec.image_field_key().empty()) {
  if (image_key != kImageKey) image_fields = absl::StrSplit(absl::AsciiStrToLower(image_key), ';');
}

absl::Status SampleRecord::Assign(const TarSample& sample, const SampleSettings& settings) {
  const auto fail = [&](const absl::Status& status) {
    return WithMessage(status, absl::StrCat("sample ", Quoted(sample.key), " ", status.message()));
  };
  const auto& members = sample.members;
  for (auto member = members.begin(); member != members.end(); ++member) {
    if (std::ranges::find(members.begin(), member, member->field, &Member::field) != member) {
      return fail(BadRecord(absl::StrCat("has the field ", Quoted(member->field), " twice")));
    }
  }
  const absl::StatusOr<const Member*> image = FindImage(sample, settings);
  if (!image.ok()) return fail(image.status());

  files_.Clear();
  digits_.Clear();
  json_.Clear();
  files_.AddBytes(kKeyField, files_.Keep(sample.key));
  for (const Member& member : members) {
    if (IsPickle(member.field)) {
      const bool is_needed = &member == *image || member.field == settings.label_key;
      if (settings.passes_over_pickles && !is_needed) continue;
      return fail(Invalid(
          "has the pickle ", Quoted(member.field),
          ", which only Python can read, by running it; write images as jpg or png, classes as ",
          "cls and the rest as json",
          is_needed ? "" : ", or set image_field_key to do without it"));
    }
    if (&member == *image) {
      files_.AddBytes(settings.image_key, member.content);
    } else if (const absl::Status added = AddMember(member.field, member.content); !added.ok()) {
      return fail(At("has a bad " + Quoted(member.field), added));
    }
  }
  return *image != nullptr ? absl::OkStatus() : fail(NoImage(sample, settings));
}

absl::Status SampleRecord::AddMember(std::string_view field, std::string_view content) {
  const std::string_view extension = LastExtension(field);
  const std::string_view text =
      absl::StripAsciiWhitespace(absl::StripPrefix(content, "\xef\xbb\xbf"));
  if (extension == "json" || extension == "jsn") return AddJson(field, text);
  if (std::ranges::count(kIntegerExtensions, extension) == 0) {
    files_.AddBytes(field, content);
  } else if (int64_t number = 0; absl::SimpleAtoi(text, &number)) {
    files_.AddInteger(field, number);
    digits_.AddBytes(field, text);
  } else {
    // The writer takes any value for these, such as a class's name.
    files_.AddBytes(field, text);
  }
  return absl::OkStatus();
}

absl::Status SampleRecord::AddJson(std::string_view field, std::string_view text) {
  if (text.size() > kMaxJsonBytes) {
    return BadRecord(absl::StrCat("it has ", text.size(), " bytes; the limit is ", kMaxJsonBytes));
  }
  const bool is_main = field == "json" || (field == "jsn" && !files_.Has("json"));
  if (is_main && text.starts_with('{')) {
    json_.Clear();
    files_.AddBytes(field, text);
    return AddPythonJsonFields(text, json_);
  }
  // Any other value, and any other file's keys, go under the file's field.
  return AddPythonJsonFields(absl::StrCat("{\"", field, "\": ", text, "}"), files_);
}

const PlainRecord* SampleRecord::HolderOf(std::string_view& key) const {
  if (files_.Has(key)) return &files_;
  if (json_.Has(key)) return &json_;
  if (!key.starts_with("json/") || !json_.Has(absl::StripPrefix(key, "json/"))) return nullptr;
  key = absl::StripPrefix(key, "json/");
  return &json_;
}

std::vector<std::string_view> SampleRecord::Keys() const {
  std::vector<std::string_view> keys = files_.Keys();
  for (const std::string_view key : json_.Keys()) {
    if (!files_.Has(key)) keys.push_back(key);
  }
  return keys;
}

Record::Kind SampleRecord::KindOf(std::string_view key) const {
  const PlainRecord* holder = HolderOf(key);
  return holder == nullptr ? Kind::kNothing : holder->KindOf(key);
}

absl::StatusOr<std::vector<std::string_view>> SampleRecord::Strings(std::string_view key) const {
  if (digits_.Has(key)) return digits_.Strings(key);
  const PlainRecord* holder = HolderOf(key);
  if (holder == nullptr) return NoSuchField(key);
  return holder->Strings(key);
}

absl::StatusOr<std::vector<double>> SampleRecord::Doubles(std::string_view key) const {
  const PlainRecord* holder = HolderOf(key);
  if (holder == nullptr) return NoSuchField(key);
  return holder->Doubles(key);
}

absl::StatusOr<Record::Integers> SampleRecord::Int64s(std::string_view key) const {
  const PlainRecord* holder = HolderOf(key);
  if (holder == nullptr) return NoSuchField(key);
  absl::StatusOr<Integers> numbers = holder->Int64s(key);
  if (numbers.ok() || key != "cls") return numbers;
  return BadRecord(absl::StrCat(numbers.status().message(),
                                "; if the classes have names, state `class_order: text`"));
}

}  // namespace ladle
