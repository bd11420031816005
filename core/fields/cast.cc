#include "core/fields/cast.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <type_traits>

#include "core/base/status.h"

namespace ladle {
namespace {

// A type that holds every value of T, and that the standard library can work with.
template <typename T>
using Widened = std::conditional_t<std::is_integral_v<T>,
                                   std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>,
                                   std::conditional_t<std::is_same_v<T, double>, double, float>>;

template <typename To, typename From>
To Converted(From stored) {
  const auto value = static_cast<Widened<From>>(stored);
  if constexpr (std::is_integral_v<To> && !std::is_same_v<To, bool> && !std::is_integral_v<From>) {
    // C++ leaves a value out of range undefined, and CPUs really do differ.
    if (std::isnan(value)) return 0;
    if (value >= 0)
      return static_cast<To>(value < 0x1p64 ? static_cast<uint64_t>(value) : UINT64_MAX);
    return static_cast<To>(value > -0x1p63 ? static_cast<int64_t>(value) : INT64_MIN);
  } else {
    return static_cast<To>(value);
  }
}

template <typename T>
int LongestText(T) {
  using Limits = std::numeric_limits<Widened<T>>;
  // Beside the digits, a sign; and for floats a point and an exponent such as e-308.
  return Limits::is_integer ? Limits::digits10 + 2 : Limits::max_digits10 + 7;
}

// The kernel takes whole pixels and reads past them, so the last bytes are done here.
void WidenBytes(std::span<const uint8_t> bytes, float* floats) {
  constexpr int kPixels = 4096;
  constexpr size_t kBlock = size_t{kPixels} * kChannels;
  size_t done = 0;
  for (; done + kBlock + kReadSlackBytes <= bytes.size(); done += kBlock) {
    ConvertToTensor(ImageView::Packed(&bytes[done], {1, kPixels}), {.type = ElementType::kFloat32},
                    floats + done);
  }
  std::ranges::copy(bytes.subspan(done), floats + done);
}

template <typename From>
void Convert(std::span<From> values, const Field& result) {
  if (result.dtype == v1::DATA_TYPE_STRING) {
    char* text = result.As<char>().data();
    for (const From value : values) {
      std::to_chars(text, text + result.text_bytes, static_cast<Widened<From>>(value));
      text += result.text_bytes;
    }
    return;
  }
  if constexpr (std::is_same_v<From, float>) {
    const std::optional<ElementType> type = ImageElementType(result.dtype);
    if (type && type != ElementType::kUint8) return ConvertFloats(values, *type, result.data.get());
  }
  if constexpr (std::is_same_v<From, uint8_t>) {
    if (result.dtype == v1::DATA_TYPE_FLOAT32) return WidenBytes(values, result.As<float>().data());
  }
  VisitNumberType(result.dtype, [&]<typename To>(To) {
    std::ranges::transform(values, result.As<To>().begin(),
                           [](From v) { return Converted<To>(v); });
  });
}

}  // namespace

absl::StatusOr<Field> Cast(const Field& field, v1::DataType dtype) {
  if (field.dtype == v1::DATA_TYPE_STRING) return Invalid("the field holds text, not numbers");
  Field result = field;
  result.dtype = dtype;
  if (dtype == v1::DATA_TYPE_STRING) {
    result.text_bytes = VisitNumberType(field.dtype, [](auto zero) { return LongestText(zero); });
  }
  LADLE_ASSIGN_OR_RETURN(
      result, Allocate(result, field.data != nullptr, /*zeroed=*/dtype == v1::DATA_TYPE_STRING));
  if (field.data != nullptr) {
    VisitNumberType(field.dtype, [&]<typename From>(From) { Convert(field.As<From>(), result); });
  }
  return result;
}

}  // namespace ladle
