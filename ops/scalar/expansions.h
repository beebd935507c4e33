// The operations that are not primitives, each built from primitives with no branch.
//
// Exact operations give Evaluate's bits. A maths function reduces its argument to a short interval,
// evaluates a polynomial there and undoes the reduction; it is within 3.5 ULP whichever features
// the target has (docs/maths.md). Where cases differ, all are computed and one is selected.
#pragma once

#include "tensorwise/nested/dtype.h"
#include "tensorwise/ops/scalar/op.h"

namespace tensorwise::ops::scalar {

// op.cc: the plain definition of a maths function. One of one operand ignores `b`.
double ByMathsLibrary(Op op, double a, double b);

// cast.cc
Scalar Cast(Scalar x, DType dtype);

// exact.cc
Scalar Abs(Scalar x);
Scalar Minimum(Scalar a, Scalar b);
Scalar Maximum(Scalar a, Scalar b);
Scalar FloorDivide(Scalar a, Scalar b);
Scalar Modulo(Scalar a, Scalar b);
Scalar ShiftLeft(Scalar x, Scalar count);
Scalar ShiftRight(Scalar x, Scalar count);
Scalar DotBits(Scalar a, Scalar b);
Scalar CopySign(Scalar magnitude, Scalar sign);

// exponential.cc
Scalar Exp(Scalar x);
Scalar Exp2(Scalar x);
Scalar Expm1(Scalar x);
Scalar Sinh(Scalar x);
Scalar Cosh(Scalar x);
Scalar Tanh(Scalar x);
Scalar Sigmoid(Scalar x);
Scalar LogAddExp(Scalar a, Scalar b);
Scalar Erf(Scalar x);
Scalar Gelu(Scalar x);

// logarithm.cc
Scalar Log(Scalar x);
Scalar Log2(Scalar x);
Scalar Log10(Scalar x);
Scalar Log1p(Scalar x);
Scalar FiniteLog1p(Scalar x);  // Shorter, for NaN or a finite x above -1.
Scalar Arcsinh(Scalar x);

// power.cc
Scalar Power(Scalar x, Scalar y);
Scalar Cbrt(Scalar x);
Scalar Hypot(Scalar x, Scalar y);

// trigonometry.cc
Scalar Sin(Scalar x);
Scalar Cos(Scalar x);
Scalar Tan(Scalar x);
Scalar Arcsin(Scalar x);
Scalar Arccos(Scalar x);
Scalar Arctan(Scalar x);
Scalar Arctan2(Scalar y, Scalar x);

}  // namespace tensorwise::ops::scalar
