#include "core/base/portable_math.h"

#include <algorithm>
#include <cmath>
#include <numbers>

// Each function reduces its argument exactly, then sums a series in a fixed order.
namespace ladle::portable {

double Exp(double x) {
  x = std::clamp(x, -800.0, 800.0);
  const double doublings = std::round(x / std::numbers::ln2);
  const double rest = x - doublings * std::numbers::ln2;
  double sum = 1;
  for (int n = 14; n > 0; --n) sum = 1 + sum * (rest / n);
  return std::ldexp(sum, static_cast<int>(doublings));
}

double Log(double x) {
  int exponent = 0;
  double mantissa = std::frexp(x, &exponent);
  if (mantissa < std::numbers::sqrt2 / 2) {
    mantissa *= 2;
    --exponent;
  }
  const double z = (mantissa - 1) / (mantissa + 1);
  double sum = 0;
  for (int n = 23; n > 0; n -= 2) sum = 1.0 / n + sum * (z * z);
  return 2 * z * sum + exponent * std::numbers::ln2;
}

double SinDegrees(double degrees) {
  degrees = std::remainder(degrees, 360);
  if (std::abs(degrees) > 90) degrees = std::copysign(180, degrees) - degrees;
  if (std::abs(degrees) == 90) return degrees / 90;
  const double x = degrees * (std::numbers::pi / 180);
  double sum = 1;
  for (int n = 22; n > 0; n -= 2) sum = 1 - sum * (x * x / (n * (n + 1)));
  return x * sum;
}

double CosDegrees(double degrees) { return SinDegrees(90 - degrees); }

}  // namespace ladle::portable
