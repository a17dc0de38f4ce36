#include "simd/soft_fma.h"

#include "core/types.h"

namespace gemmkit {
namespace {

constexpr int fraction_bits = 52, exponent_bias = 1023, special_exponent = 2047;
constexpr uint64_t hidden_bit = uint64_t{1} << fraction_bits;
constexpr uint64_t sign_bit = uint64_t{1} << 63;
constexpr uint64_t infinity_bits = uint64_t{special_exponent} << fraction_bits;

uint64_t bits_of(double x) { return __builtin_bit_cast(uint64_t, x); }
double from_bits(uint64_t bits) { return __builtin_bit_cast(double, bits); }
bool is_finite(uint64_t bits) { return (bits & ~sign_bit) < infinity_bits; }
bool is_nan(uint64_t bits) { return (bits & ~sign_bit) > infinity_bits; }
bool is_zero(uint64_t bits) { return (bits & ~sign_bit) == 0; }

// Not __int128, whose arithmetic calls the compiler's support library on some targets.
struct Wide {
  uint64_t high, low;
};

Wide multiply(uint64_t a, uint64_t b) {
  constexpr uint64_t half = 0xffffffff;
  const uint64_t low = (a & half) * (b & half);
  const uint64_t middle = (a >> 32) * (b & half) + (low >> 32);
  const uint64_t other_middle = (a & half) * (b >> 32) + (middle & half);
  return {(a >> 32) * (b >> 32) + (middle >> 32) + (other_middle >> 32), a * b};
}

Wide add(Wide a, Wide b) {
  const uint64_t low = a.low + b.low;
  return {a.high + b.high + (low < a.low), low};
}

// Without a branch: the signs of real data are unpredictable.
Wide negate_if(bool condition, Wide x) {
  const uint64_t flip = -uint64_t{condition};
  return add({x.high ^ flip, x.low ^ flip}, {0, condition});
}

// The lowest bit of the result records whether any set bit was shifted out.
Wide shift_right_sticky(Wide x, int count) {
  if (count == 0) return x;
  if (count < 64) {
    const int rest = 64 - count;
    return {x.high >> count, x.high << rest | x.low >> count | (x.low << rest != 0)};
  }
  if (count >= 128) return {0, (x.high | x.low) != 0};
  const uint64_t kept = x.high >> (count - 64);
  return {0, kept | (x.low != 0 || kept << (count - 64) != x.high)};
}

// The magnitude significand * 2^exponent, with bit 52 of the significand set.
struct Unpacked {
  uint64_t significand;
  int exponent;
};

Unpacked unpack_finite_nonzero(uint64_t bits) {
  const int field = static_cast<int>((bits & ~sign_bit) >> fraction_bits);
  const uint64_t fraction = bits & (hidden_bit - 1);
  if (field != 0) return {fraction | hidden_bit, field - exponent_bias - fraction_bits};
  const int shift = __builtin_clzll(fraction) - (63 - fraction_bits);
  return {fraction << shift, 1 - exponent_bias - fraction_bits - shift};
}

// Raises the overflow flag for a huge `x`, and the underflow flag for a tiny one.
void square(double x) {
  volatile double opaque = x;
  opaque = opaque * opaque;
}

// The bits of the double nearest to x * 2^exponent, for 0 < x < 2^127.
uint64_t round_to_double(Wide x, int exponent) {
  const int top = x.high ? 127 - __builtin_clzll(x.high) : 63 - __builtin_clzll(x.low);
  const int field = max(top + exponent + exponent_bias, 1);
  // Three bits stay below the last place: a half, a quarter, and whether anything lies under that.
  const int excess = field - exponent_bias - fraction_bits - 3 - exponent;
  const uint64_t kept = excess < 0 ? x.low << -excess : shift_right_sticky(x, excess).low;
  const uint64_t significand = (kept + 3 + (kept >> 3 & 1)) >> 3;
  // The hidden bit, and a carry out of the rounding, add themselves to the exponent.
  const uint64_t bits = (static_cast<uint64_t>(field - 1) << fraction_bits) + significand;
  // As on x86, an inexact result underflows unless rounding it to 53 bits would make it normal.
  if (kept < 8 * hidden_bit - 2 && kept % 8 != 0) square(0x1p-1000);
  if (bits >= infinity_bits) square(0x1p1000);
  return min(bits, infinity_bits);
}

}  // namespace

// The product is exact in a double. Rounding the sum twice is harmless unless the first rounding
// lands halfway between two floats, where it must be moved back towards the exact sum.
float soft_fma(float a, float b, float c) {
  constexpr uint64_t below_half_a_float = (uint64_t{1} << 28) - 1;
  const double addend = static_cast<double>(c);
  if (is_nan(bits_of(addend))) return c + a + b;  // Not invalid even for infinity times zero.
  const double product = static_cast<double>(a) * static_cast<double>(b);
  const double sum = product + addend;
  const uint64_t bits = bits_of(sum);
  if ((bits & below_half_a_float) != 0 || !is_finite(bits)) return static_cast<float>(sum);
  const double addend_part = sum - product;
  const double lost = (product - (sum - addend_part)) + (addend - addend_part);
  if (lost == 0) return static_cast<float>(sum);
  return static_cast<float>(from_bits((lost < 0) == (sum < 0) ? bits + 1 : bits - 1));
}

double soft_fma(double a, double b, double c) {
  const uint64_t a_bits = bits_of(a), b_bits = bits_of(b), c_bits = bits_of(c);
  if (is_nan(c_bits)) return c + a + b;
  if (!is_finite(a_bits) || !is_finite(b_bits) || is_zero(a_bits) || is_zero(b_bits)) {
    return a * b + c;  // This product is exact.
  }
  if (!is_finite(c_bits)) return c;
  if (is_zero(c_bits)) return a * b;

  // Both terms lie in [2^124, 2^126) and end in at least 20 zeros. So bits are shifted out only
  // when the terms are too far apart to cancel, and then far below the last place of the result.
  const Unpacked x = unpack_finite_nonzero(a_bits), y = unpack_finite_nonzero(b_bits);
  const Unpacked z = unpack_finite_nonzero(c_bits);
  const int product_exponent = x.exponent + y.exponent - 20, addend_exponent = z.exponent - 73;
  const int exponent = max(product_exponent, addend_exponent);
  const Wide product = shift_right_sticky(multiply(x.significand << 10, y.significand << 10),
                                          exponent - product_exponent);
  const Wide addend = shift_right_sticky({z.significand << 9, 0}, exponent - addend_exponent);

  const Wide sum = add(product, negate_if((a_bits ^ b_bits ^ c_bits) & sign_bit, addend));
  if ((sum.high | sum.low) == 0) return 0;
  const uint64_t sign = (a_bits ^ b_bits ^ sum.high) & sign_bit;
  return from_bits(sign | round_to_double(negate_if(sum.high & sign_bit, sum), exponent));
}

}  // namespace gemmkit
