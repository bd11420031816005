#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/kernels/convert.h"
#include "ladle/v1/types.pb.h"

namespace ladle {

inline constexpr size_t kMaxBatchBytes = size_t{4} << 30;

// One array of a batch, in C order. Copies share the elements. In a dry run there are none, and
// what is made from a field without elements has none either.
struct Field {
  v1::DataType dtype = v1::DATA_TYPE_UNSPECIFIED;
  std::vector<int64_t> shape = {};
  // For strings: the bytes of each element, zeros included.
  int text_bytes = 0;
  // Whether shape[0] differs from batch to batch. Without elements, it is then the greatest.
  bool varies = false;
  std::shared_ptr<uint8_t[]> data = nullptr;
  // The places in the config of the ops that have mixed its rows, joined by " and ". Images and
  // labels fit each other only while these agree.
  std::string mixed_by = {};
  // The axes that `pad_batch` cuts to each batch's own extent. Without elements, they have the
  // greatest.
  std::vector<int> padded_axes = {};

  int64_t elements() const;
  size_t element_bytes() const;
  size_t bytes() const { return elements() * element_bytes(); }

  template <typename T>
  std::span<T> As() const {
    return {reinterpret_cast<T*>(data.get()), bytes() / sizeof(T)};
  }

  bool operator==(const Field&) const = default;
};

using Fields = std::map<std::string, Field>;

// Checks the field's size and, if `with_elements`, gives it new ones: all zero if `zeroed`, and
// otherwise for the caller to overwrite.
absl::StatusOr<Field> Allocate(Field field, bool with_elements, bool zeroed = true);

absl::StatusOr<Field*> FindField(Fields& fields, const std::string& name);
// Refuses to replace a field.
absl::Status AddField(Fields& fields, const std::string& name, Field field);

// "float32 [64, 10]"
std::string ToText(const Field& field);

bool IsInteger(v1::DataType dtype);
// Empty for the types that images cannot have.
std::optional<ElementType> ImageElementType(v1::DataType dtype);

// Calls `visit` with a zero of the C++ type that holds `dtype`, which must not be a string.
template <typename Visitor>
auto VisitNumberType(v1::DataType dtype, Visitor visit) {
  // NOLINTBEGIN(bugprone-branch-clone): each calls another instantiation.
  switch (dtype) {
    case v1::DATA_TYPE_BOOL:
      return visit(bool{});
    case v1::DATA_TYPE_INT8:
      return visit(int8_t{});
    case v1::DATA_TYPE_INT16:
      return visit(int16_t{});
    case v1::DATA_TYPE_INT32:
      return visit(int32_t{});
    case v1::DATA_TYPE_INT64:
      return visit(int64_t{});
    case v1::DATA_TYPE_UINT16:
      return visit(uint16_t{});
    case v1::DATA_TYPE_UINT32:
      return visit(uint32_t{});
    case v1::DATA_TYPE_UINT64:
      return visit(uint64_t{});
    case v1::DATA_TYPE_FLOAT16:
      return visit(_Float16{});
    case v1::DATA_TYPE_BFLOAT16:
      return visit(__bf16{});
    case v1::DATA_TYPE_FLOAT32:
      return visit(float{});
    case v1::DATA_TYPE_FLOAT64:
      return visit(double{});
    default:
      return visit(uint8_t{});
  }
  // NOLINTEND(bugprone-branch-clone)
}

}  // namespace ladle
