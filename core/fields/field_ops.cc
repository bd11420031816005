#include "core/fields/field_ops.h"

#include <algorithm>
#include <cstring>

#include "absl/container/flat_hash_map.h"
#include "core/base/status.h"
#include "core/config/checks.h"
#include "core/config/yaml.h"
#include "core/fields/cast.h"

namespace ladle {
namespace {

// An op on the one field `name`.
template <typename Function>
absl::StatusOr<BatchOp> OnField(const std::string& name, std::string_view more,
                                const Function& function) {
  if (name.empty()) return Invalid("field is required");
  const auto run = [name, function](Fields& fields, Rng, RowNotes*) -> absl::StatusOr<size_t> {
    LADLE_ASSIGN_OR_RETURN(Field * field, FindField(fields, name));
    return At(Quoted(name), function(*field, fields));
  };
  return BatchOp{run, {name}, absl::StrCat(Quoted(name), more)};
}

// Moves the distinct values to the front of `values`, and returns how many there are.
template <typename T>
int64_t GatherDistinct(std::span<T> values, std::span<int32_t> indices, std::span<int32_t> counts) {
  // Keyed by bits, so that NaN equals itself; -0 is made 0 first.
  absl::flat_hash_map<uint64_t, int32_t> index_of;
  for (size_t i = 0; i < values.size(); ++i) {
    const T value = values[i] == T{} ? T{} : values[i];
    uint64_t bits = 0;
    std::memcpy(&bits, &value, sizeof value);
    const auto [entry, is_new] = index_of.emplace(bits, index_of.size());
    if (is_new) values[entry->second] = values[i];
    ++counts[indices[i] = entry->second];
  }
  return std::ssize(index_of);
}

absl::StatusOr<size_t> AddUnique(const std::string& name, const Field& field, Fields& fields) {
  const bool real = field.data != nullptr;
  LADLE_ASSIGN_OR_RETURN(Field values, Cast(field, field.dtype));
  values.shape = {field.elements()};
  values.varies = true;
  values.padded_axes = {};
  LADLE_ASSIGN_OR_RETURN(const Field indices, Allocate({v1::DATA_TYPE_INT32, values.shape, 0,
                                                        field.varies || !field.padded_axes.empty()},
                                                       real));
  LADLE_ASSIGN_OR_RETURN(Field counts,
                         Allocate({v1::DATA_TYPE_INT32, values.shape, 0, true}, real));
  if (real) {
    values.shape = counts.shape = {VisitNumberType(field.dtype, [&]<typename T>(T) {
      return GatherDistinct(values.As<T>(), indices.As<int32_t>(), counts.As<int32_t>());
    })};
  }
  LADLE_RETURN_IF_ERROR(AddField(fields, name + "_unique", values));
  LADLE_RETURN_IF_ERROR(AddField(fields, name + "_unique_index", indices));
  LADLE_RETURN_IF_ERROR(AddField(fields, name + "_unique_counts", counts));
  return values.bytes() + indices.bytes() + counts.bytes();
}

}  // namespace

absl::StatusOr<Field> OneHot(const Field& classes, int num_classes, v1::DataType dtype) {
  if (!IsInteger(classes.dtype)) return Invalid("is ", ToText(classes), ", not integer classes");
  Field result = classes;
  result.dtype = dtype;
  result.shape.push_back(num_classes);
  LADLE_ASSIGN_OR_RETURN(result, Allocate(result, classes.data != nullptr));
  if (classes.data == nullptr) return result;

  LADLE_ASSIGN_OR_RETURN(const Field wide, Cast(classes, v1::DATA_TYPE_INT64));
  const int64_t lowest = classes.dtype == v1::DATA_TYPE_UINT64 ? 0 : -1;
  for (int64_t start = 0; const int64_t id : wide.As<int64_t>()) {
    if (id < lowest || id >= num_classes) {
      return absl::DataLossError(absl::StrCat("class ", id, " in element ", start / num_classes,
                                              " is outside 0 to ", num_classes - 1));
    }
    if (id >= 0) VisitNumberType(dtype, [&]<typename T>(T) { result.As<T>()[start + id] = 1; });
    start += num_classes;
  }
  return result;
}

absl::StatusOr<BatchOp> MakeBatchOp(const v1::OneHot& spec, int num_classes) {
  const std::optional<double> fallback =
      num_classes > 0 ? std::optional(num_classes) : std::nullopt;
  LADLE_ASSIGN_OR_RETURN(const int count, LADLE_NUMBER(spec, num_classes, fallback, {1}));
  return OnField(spec.field().empty() ? "label" : spec.field(),
                 absl::StrCat(", ", count, " classes"),
                 [count](Field& field, Fields&) -> absl::StatusOr<size_t> {
                   LADLE_ASSIGN_OR_RETURN(field, OneHot(field, count, field.dtype));
                   return field.bytes();
                 });
}

absl::StatusOr<BatchOp> MakeBatchOp(const v1::TypeCast& spec) {
  if (spec.dtype() == v1::DATA_TYPE_UNSPECIFIED) return Invalid("dtype is required");
  return OnField(spec.field(),
                 " to " + ShortName(*v1::DataType_descriptor()->FindValueByNumber(spec.dtype())),
                 [dtype = spec.dtype()](Field& field, Fields&) -> absl::StatusOr<size_t> {
                   if (field.dtype == dtype) return 0;
                   LADLE_ASSIGN_OR_RETURN(field, Cast(field, dtype));
                   return field.bytes();
                 });
}

absl::StatusOr<BatchOp> MakeBatchOp(const v1::Duplicate& spec) {
  if (spec.to().empty()) return Invalid("to is required");
  return OnField(spec.field(), " to " + Quoted(spec.to()),
                 [to = spec.to()](const Field& field, Fields& fields) -> absl::StatusOr<size_t> {
                   LADLE_ASSIGN_OR_RETURN(const Field copy,
                                          Allocate(field, field.data != nullptr, /*zeroed=*/false));
                   if (field.data) std::ranges::copy(field.As<uint8_t>(), copy.data.get());
                   LADLE_RETURN_IF_ERROR(AddField(fields, to, copy));
                   return copy.bytes();
                 });
}

absl::StatusOr<BatchOp> MakeBatchOp(const v1::Unique& spec) {
  return OnField(spec.field(), "", [name = spec.field()](const Field& field, Fields& fields) {
    return AddUnique(name, field, fields);
  });
}

}  // namespace ladle
