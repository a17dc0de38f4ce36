// Random elements of every type, and reading them back, with none of the library's conversions.
#pragma once

#include "core/types.h"

namespace gemmkit::conformance {

// SplitMix64.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t bits() {
    uint64_t x = state_ += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
  }
  Index between(Index low, Index high) {
    return low + static_cast<Index>(bits() % (high - low + 1));
  }
  // Each number of binary digits is equally likely. `high` is at least 1.
  Index of_any_size(Index high) {
    const Index least = Index{1} << between(0, 63 - __builtin_clzll(high));
    return between(least, least - 1 + min(least, high - least + 1));
  }
  bool one_in(Index n) { return between(1, n) == 1; }
  template <class T, int Count>
  T pick(const T (&choices)[Count]) {
    return choices[between(0, Count - 1)];
  }

 private:
  uint64_t state_;
};

// Of a real floating-point type, or of one part of a complex one.
struct Format {
  int bytes, fraction_bits;

  int exponent_bits() const { return 8 * bytes - 1 - fraction_bits; }
  int bias() const { return (1 << (exponent_bits() - 1)) - 1; }
};

inline Format format_of(DType type) {
  if (is_half(type)) return {2, type == DType::f16 ? 10 : 7};
  return type == DType::f32 || type == DType::c64 ? Format{4, 23} : Format{8, 52};
}

inline double power_of_two(int exponent) {
  return __builtin_bit_cast(double, static_cast<uint64_t>(exponent + 1023) << 52);
}

inline double epsilon_of(DType type) { return power_of_two(-format_of(type).fraction_bits); }

inline uint64_t read_bits(const Byte* p, Index bytes) {
  // Every target is little-endian, and copies of a known size are several times faster.
  const auto read = [&](auto bits) {
    __builtin_memcpy(&bits, p, sizeof bits);
    return bits;
  };
  if (bytes >= 4) return bytes == 8 ? read(uint64_t{}) : read(uint32_t{});
  return bytes == 2 ? read(uint16_t{}) : *p;
}

inline void write_bits(Byte* p, Index bytes, uint64_t bits) {
  for (Index i = 0; i < bytes; ++i) p[i] = static_cast<Byte>(bits >> 8 * i);
}

inline double read_real(const Byte* p, Format format) {
  const uint64_t bits = read_bits(p, format.bytes);
  if (format.bytes == 8) return __builtin_bit_cast(double, bits);
  if (format.bytes == 4) return __builtin_bit_cast(float, static_cast<uint32_t>(bits));
  const int hidden = 1 << format.fraction_bits, field = (bits & 0x7fff) >> format.fraction_bits;
  if (field == 2 * format.bias() + 1) return __builtin_nan("");
  const double size = static_cast<int>((bits & (hidden - 1)) + (field ? hidden : 0)) *
                      power_of_two(max(field, 1) - format.bias() - format.fraction_bits);
  return bits >> 15 ? -size : size;
}

// Sign-extended, so that arithmetic modulo 2^64 serves every integer type.
inline uint64_t read_integer(const Byte* p, DType type) {
  const bool is_signed = type == DType::i8 || type == DType::i16 || type == DType::i32;
  const uint64_t sign = is_signed ? uint64_t{1} << (8 * size_of(type) - 1) : 0;
  return (read_bits(p, size_of(type)) ^ sign) - sign;
}

inline Scalar read_number(const Byte* p, DType type) {
  if (is_integral(type)) return {static_cast<double>(static_cast<int64_t>(read_integer(p, type)))};
  const Format format = format_of(type);
  return {read_real(p, format), is_complex(type) ? read_real(p + format.bytes, format) : 0};
}

// Floats lie between 1/8 and 2 in size. A quarter of the integers are the extremes of their type.
inline void write_random(Byte* p, DType type, Random& random) {
  const Index bytes = size_of(type);
  if (type == DType::boolean) return write_bits(p, 1, random.one_in(6));
  if (is_integral(type)) {
    const uint64_t top = uint64_t{1} << (8 * bytes - 1), extremes[] = {top, top - 1, ~uint64_t{0}};
    return write_bits(p, bytes, random.one_in(4) ? random.pick(extremes) : random.bits());
  }
  const Format format = format_of(type);
  for (Index offset = 0; offset < bytes; offset += format.bytes) {
    const uint64_t bits = random.bits(), field = format.bias() - (bits >> 61 & 3);
    const uint64_t fraction = bits & ((uint64_t{1} << format.fraction_bits) - 1);
    write_bits(p + offset, format.bytes,
               (bits >> 63 << format.exponent_bits() | field) << format.fraction_bits | fraction);
  }
}

}  // namespace gemmkit::conformance
