// a * b + c with one rounding, for processors that have no such instruction.
#pragma once

namespace gemmkit {

// In round-to-nearest with subnormals these give the bits of IEEE 754's fusedMultiplyAdd, except
// for a NaN's sign and payload, and raise overflow, underflow and invalid as x86's instruction
// does. In other modes the result is within one unit in the last place.
float soft_fma(float a, float b, float c);
double soft_fma(double a, double b, double c);

}  // namespace gemmkit
