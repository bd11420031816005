// Functions whose last bit is the same on every CPU. The C library picks its code by CPU model, so
// its versions cannot take part in choosing a crop or an angle. Accurate to about 1e-15.

#pragma once

namespace ladle::portable {

double Exp(double x);
// `x` must be above 0.
double Log(double x);
double SinDegrees(double degrees);
double CosDegrees(double degrees);

}  // namespace ladle::portable
