#include "core/targets/features.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <set>
#include <type_traits>

#include "absl/strings/str_join.h"
#include "core/base/choices.h"
#include "core/base/status.h"
#include "core/config/checks.h"

namespace ladle {
namespace {

using Kind = Record::Kind;

constexpr int kMaxFeatures = 256;
constexpr int kMaxAxes = 8;
constexpr int kMaxTextBytes = 1 << 20;

// Floats are rounded, but an integer type must hold the very value, and nothing may overflow.
template <typename To, typename From>
bool Convert(From value, uint8_t* to) {
  if constexpr (std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    // On x86-64 and 64-bit Arm this holds every integer exactly.
    const long double exact = value;
    if (!(exact >= Limits::min() && exact <= Limits::max()) || exact != std::trunc(exact)) {
      return false;
    }
  }
  const auto converted = static_cast<To>(value);
  std::memcpy(to, &converted, sizeof converted);
  return std::isfinite(static_cast<double>(converted)) == std::isfinite(static_cast<double>(value));
}

absl::StatusOr<std::vector<uint8_t>> PaddingOf(const v1::Feature& spec, const Field& row) {
  std::vector<uint8_t> element(row.element_bytes());
  if (row.dtype == v1::DATA_TYPE_STRING) {
    if (!spec.has_pad_value()) return element;
    return Invalid("text takes no pad_value; with allow_missing, missing text is empty");
  }
  const double value = spec.has_pad_value() ? spec.pad_value() : -1;
  const bool fits =
      VisitNumberType(row.dtype, [&]<typename T>(T) { return Convert<T>(value, element.data()); });
  if (fits || !spec.has_pad_value()) return element;
  return Invalid("pad_value ", value, " does not fit ", ToText(row));
}

// The form that one source's first records ask for, where the config leaves it open.
absl::StatusOr<Field> FormOf(const v1::Feature& spec, const Schema::Field& stored) {
  Field row = {spec.dtype(), {spec.shape().begin(), spec.shape().end()}};
  const bool is_bytes = stored.kind == Kind::kBytes;
  if (row.dtype == v1::DATA_TYPE_UNSPECIFIED) {
    row.dtype = is_bytes                       ? v1::DATA_TYPE_STRING
                : stored.kind == Kind::kFloats ? v1::DATA_TYPE_FLOAT32
                                               : v1::DATA_TYPE_INT64;
  }
  const bool is_text = row.dtype == v1::DATA_TYPE_STRING;
  if (is_text && !is_bytes && stored.kind != Kind::kNothing) {
    return Invalid("it holds numbers; to make text of them, use type_cast in batch_transforms");
  }
  if (is_text) row.text_bytes = spec.has_max_bytes() ? spec.max_bytes() : kDefaultTextBytes;
  if (!is_text && spec.has_max_bytes()) return Invalid("max_bytes is for text");
  if (!row.shape.empty()) return row;
  const int64_t count = is_bytes && !is_text ? stored.bytes / row.element_bytes() : stored.count;
  if (stored.varies && count > 1) {
    return Invalid(
        "the number of its values varies; give the greatest as shape, and allow_missing");
  }
  if (count > 1) row.shape = {count};
  return row;
}

// One of a pipeline's `features`, with its type and shape settled. Thread-safe.
class PassedFeature {
 public:
  // `sources` has null for those that are turned off.
  static absl::StatusOr<PassedFeature> Create(const v1::Feature& spec,
                                              std::span<const Schema* const> sources);

  const std::string& name() const { return spec_.name().empty() ? spec_.key() : spec_.name(); }
  // Without the elements.
  const Field& row() const { return row_; }

  absl::Status Write(int source, const Record& record, uint8_t* to) const;
  void WritePadding(uint8_t* to) const;

 private:
  // Each returns how many elements the record has, and writes those that fit.
  absl::StatusOr<int64_t> WriteValues(const Record& record, uint8_t* to) const;
  absl::StatusOr<int64_t> WriteBytes(std::span<const std::string_view> values, uint8_t* to) const;
  template <typename List>
  absl::StatusOr<int64_t> WriteNumbers(const absl::StatusOr<List>& values, uint8_t* to) const;

  v1::Feature spec_;
  Field row_;
  // One element.
  std::vector<uint8_t> padding_;
  // For each source, whether its records may lack the feature altogether.
  std::vector<bool> lacks_;
};

absl::Status CheckFeature(const v1::Feature& spec) {
  if (spec.key().empty()) return Invalid("key is required");
  LADLE_RETURN_IF_ERROR(CheckName(spec.name().empty() ? spec.key() : spec.name()));
  LADLE_RETURN_IF_ERROR(CheckRange("the number of axes", spec.shape_size(), {0, kMaxAxes}));
  for (const int extent : spec.shape()) LADLE_RETURN_IF_ERROR(CheckRange("shape", extent, {1}));
  return LADLE_NUMBER(spec, max_bytes, kDefaultTextBytes, {1, kMaxTextBytes}).status();
}

absl::StatusOr<PassedFeature> PassedFeature::Create(const v1::Feature& spec,
                                                    std::span<const Schema* const> sources) {
  PassedFeature feature;
  feature.spec_ = spec;
  feature.spec_.set_allow_missing(spec.allow_missing() || spec.has_pad_value());
  feature.lacks_.assign(sources.size(), true);
  std::optional<Field> row;
  std::set<std::string> other_keys;
  for (size_t s = 0; s < sources.size(); ++s) {
    if (sources[s] == nullptr) continue;
    for (const auto& [key, unused] : sources[s]->fields) other_keys.insert(key);
    const auto found = sources[s]->fields.find(spec.key());
    if (found == sources[s]->fields.end() || found->second.kind == Kind::kNothing) continue;
    feature.lacks_[s] = false;
    LADLE_ASSIGN_OR_RETURN(const Field own, FormOf(spec, found->second));
    if (row && own != *row) {
      return Invalid("it is ", ToText(own), " in sources[", s, "], but ", ToText(*row),
                     " in an earlier source; give its dtype and shape");
    }
    row = own;
  }
  if (!row) {
    if (spec.dtype() == v1::DATA_TYPE_UNSPECIFIED || !feature.spec_.allow_missing()) {
      return Invalid(UnknownName("feature", spec.key(), {other_keys.begin(), other_keys.end()}),
                     " (if only later records have it, give its dtype and allow_missing)");
    }
    LADLE_ASSIGN_OR_RETURN(row, FormOf(spec, {}));
  }
  LADLE_ASSIGN_OR_RETURN(feature.row_, Allocate(*row, /*with_elements=*/false));
  LADLE_ASSIGN_OR_RETURN(feature.padding_, PaddingOf(spec, *row));
  return feature;
}

absl::Status PassedFeature::Write(int source, const Record& record, uint8_t* to) const {
  WritePadding(to);
  const absl::StatusOr<int64_t> count = WriteValues(record, to);
  if (!count.ok()) return At("feature " + Quoted(spec_.key()), count.status());
  const bool may_be_short = spec_.allow_missing() || (*count == 0 && lacks_[source]);
  if (*count == row_.elements() || (*count < row_.elements() && may_be_short)) {
    return absl::OkStatus();
  }
  return BadRecord(
      absl::StrCat("feature ", Quoted(spec_.key()), " holds ", *count,
                   " values, but its shape is [", absl::StrJoin(row_.shape, ", "), "]; ",
                   *count < row_.elements() ? "set allow_missing to pad it"
                                            : "give a larger shape, and allow_missing"));
}

void PassedFeature::WritePadding(uint8_t* to) const {
  for (int64_t i = row_.elements(); i > 0; --i) to = std::ranges::copy(padding_, to).out;
}

absl::StatusOr<int64_t> PassedFeature::WriteValues(const Record& record, uint8_t* to) const {
  const Kind kind = record.KindOf(spec_.key());
  if (kind == Kind::kNothing) return 0;
  if (kind == Kind::kBytes) {
    LADLE_ASSIGN_OR_RETURN(const auto values, record.Strings(spec_.key()));
    return WriteBytes(values, to);
  }
  if (row_.dtype == v1::DATA_TYPE_STRING) return BadRecord("it holds numbers, not text");
  return kind == Kind::kFloats ? WriteNumbers(record.Doubles(spec_.key()), to)
                               : WriteNumbers(record.Int64s(spec_.key()), to);
}

absl::StatusOr<int64_t> PassedFeature::WriteBytes(std::span<const std::string_view> values,
                                                  uint8_t* to) const {
  const size_t element = padding_.size();
  if (row_.dtype == v1::DATA_TYPE_STRING) {
    for (size_t i = 0; i < std::min<size_t>(values.size(), row_.elements()); ++i) {
      const absl::Status status = WriteText(values[i], {to + i * element, element});
      if (status.ok()) continue;
      return WithMessage(status, absl::StrCat(status.message(), "; see max_bytes and dtype"));
    }
    return std::ssize(values);
  }
  if (spec_.dtype() == v1::DATA_TYPE_UNSPECIFIED) return BadRecord("it holds bytes, not numbers");
  const std::string raw = absl::StrJoin(values, "");
  if (raw.size() % element != 0) {
    return BadRecord(absl::StrCat("its ", raw.size(), " bytes are no whole number of ", element,
                                  "-byte elements"));
  }
  const std::span written(to, std::min(raw.size(), row_.bytes()));
  std::copy_n(raw.begin(), written.size(), to);
  if (row_.dtype == v1::DATA_TYPE_BOOL) {
    for (uint8_t& byte : written) byte = byte != 0;
  }
  return raw.size() / element;
}

template <typename List>
absl::StatusOr<int64_t> PassedFeature::WriteNumbers(const absl::StatusOr<List>& values,
                                                    uint8_t* to) const {
  LADLE_RETURN_IF_ERROR(values.status());
  const auto fitting = std::span(*values).first(std::min<size_t>(values->size(), row_.elements()));
  const auto misfit = VisitNumberType(row_.dtype, [&]<typename T>(T) {
    auto value = fitting.begin();
    for (; value != fitting.end() && Convert<T>(*value, to); ++value) to += sizeof(T);
    return value;
  });
  if (misfit == fitting.end()) return std::ssize(*values);
  return BadRecord(absl::StrCat(*misfit, " does not fit ", ToText(row_), "; give another dtype"));
}

class FeatureTarget final : public Target {
 public:
  void Add(PassedFeature feature) {
    columns_.push_back({feature.name(), feature.row()});
    features_.push_back(std::move(feature));
  }

  absl::Status Write(const Sample& sample, std::span<const ViewScene>,
                     RowWriter row) const override {
    for (int column = 0; const PassedFeature& feature : features_) {
      LADLE_RETURN_IF_ERROR(feature.Write(sample.source, *sample.record, row(column++)));
    }
    return absl::OkStatus();
  }

  absl::Status WritePadding(RowWriter row) const override {
    for (int column = 0; const PassedFeature& feature : features_)
      feature.WritePadding(row(column++));
    return absl::OkStatus();
  }

 private:
  std::vector<PassedFeature> features_;
};

}  // namespace

absl::Status WriteText(std::string_view text, std::span<uint8_t> to) {
  if (text.size() > to.size()) {
    return BadRecord(
        absl::StrCat(Quoted(text), " has ", text.size(), " bytes, more than ", to.size()));
  }
  if (text.find('\0') != std::string_view::npos) {
    return BadRecord(absl::StrCat(Quoted(text), " has a zero byte, so it is no text"));
  }
  std::fill(std::ranges::copy(text, to.begin()).out, to.end(), 0);
  return absl::OkStatus();
}

absl::Status CheckFeatureSettings(const v1::Pipeline& pipeline) {
  LADLE_RETURN_IF_ERROR(
      CheckRange("the number of features", pipeline.features_size(), {0, kMaxFeatures}));
  for (int i = 0; const v1::Feature& spec : pipeline.features()) {
    LADLE_RETURN_IF_ERROR(At(absl::StrCat("features[", i++, "]"), CheckFeature(spec)));
  }
  return absl::OkStatus();
}

TargetOrError MakeFeatureTarget(const TargetContext& context) {
  std::vector<const Schema*> schemas;
  schemas.reserve(context.sources.size());
  for (const auto& source : context.sources)
    schemas.push_back(source.dataset ? &source.dataset->schema : nullptr);
  auto target = std::make_unique<FeatureTarget>();
  for (int i = 0; const v1::Feature& spec : context.spec.features()) {
    LADLE_ASSIGN_OR_RETURN(PassedFeature feature, At(absl::StrCat("features[", i++, "]"),
                                                     PassedFeature::Create(spec, schemas)));
    target->Add(std::move(feature));
  }
  return target;
}

}  // namespace ladle
