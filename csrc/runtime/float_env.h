// This thread's floating-point mode and exception flags. <cfenv> would cost ten times as much on
// x86, where it also handles the x87 unit, and it knows nothing of flush-to-zero.
#pragma once

#include <stdint.h>

#if !defined(__x86_64__) && !defined(__aarch64__) && !defined(__wasm__)
#include <fenv.h>
#endif

namespace gemmkit::runtime {

using FloatMode = uint32_t;   // Rounding and flush-to-zero. 0 is to nearest, with subnormals.
using FloatFlags = uint32_t;  // A set of `float_flag`s.
inline constexpr FloatMode ieee_mode = 0;

// Reading a control register is cheap; writing one is not, so it is done only for a change.
#if defined(__x86_64__)

namespace float_flag {
inline constexpr FloatFlags invalid = 0x01, overflow = 0x08, underflow = 0x10;
}
inline constexpr FloatMode float_mode_bits = 0xe040;  // FTZ, RC and DAZ.

// Builtins, because <xmmintrin.h> needs a hosted C library.
inline uint32_t read_float_control() { return __builtin_ia32_stmxcsr(); }
inline void write_float_control(uint32_t bits) { __builtin_ia32_ldmxcsr(bits); }
inline uint32_t read_float_status() { return __builtin_ia32_stmxcsr(); }
inline void write_float_status(uint32_t bits) { __builtin_ia32_ldmxcsr(bits); }

#elif defined(__aarch64__)

namespace float_flag {
inline constexpr FloatFlags invalid = 0x01, overflow = 0x04, underflow = 0x08;
}
inline constexpr FloatMode float_mode_bits = 0x07c80003;  // AHP, DN, FZ, RMode, FZ16, AH and FIZ.

inline uint32_t read_float_control() {
  uint64_t bits;
  asm volatile("mrs %0, fpcr" : "=r"(bits));
  return static_cast<uint32_t>(bits);
}
inline void write_float_control(uint32_t bits) {
  asm volatile("msr fpcr, %0" : : "r"(uint64_t{bits}) : "memory");
}
inline uint32_t read_float_status() {
  uint64_t bits;
  asm volatile("mrs %0, fpsr" : "=r"(bits) : : "memory");
  return static_cast<uint32_t>(bits);
}
inline void write_float_status(uint32_t bits) {
  asm volatile("msr fpsr, %0" : : "r"(uint64_t{bits}) : "memory");
}

#elif defined(__wasm__)

// WebAssembly has one mode and no flags.
namespace float_flag {
inline constexpr FloatFlags invalid = 0, overflow = 0, underflow = 0;
}
inline constexpr FloatMode float_mode_bits = 0;

inline uint32_t read_float_control() { return 0; }
inline void write_float_control(uint32_t) {}
inline uint32_t read_float_status() { return 0; }
inline void write_float_status(uint32_t) {}

#else

namespace float_flag {
inline constexpr FloatFlags invalid = FE_INVALID, overflow = FE_OVERFLOW, underflow = FE_UNDERFLOW;
}
inline constexpr FloatMode float_mode_bits = ~FloatMode{0};

inline uint32_t read_float_control() { return fegetround() ^ FE_TONEAREST; }
inline void write_float_control(uint32_t bits) { fesetround(bits ^ FE_TONEAREST); }
inline uint32_t read_float_status() { return fetestexcept(FE_ALL_EXCEPT); }
inline void write_float_status(uint32_t bits) {
  feclearexcept(FE_ALL_EXCEPT);
  feraiseexcept(bits);
}

#endif

inline constexpr FloatFlags all_float_flags =
    float_flag::invalid | float_flag::overflow | float_flag::underflow;

// Returns the mode that it replaces.
inline FloatMode exchange_float_mode(FloatMode mode) {
  const uint32_t control = read_float_control();
  const FloatMode old = control & float_mode_bits;
  if (old != mode) write_float_control((control & ~float_mode_bits) | mode);
  return old;
}
inline FloatMode float_mode() { return read_float_control() & float_mode_bits; }

// Holds `ieee_mode` for its lifetime, if `strict`.
class StrictRounding {
 public:
  explicit StrictRounding(bool strict)
      : callers_(strict ? exchange_float_mode(ieee_mode) : ieee_mode) {}
  ~StrictRounding() {
    if (callers_ != ieee_mode) exchange_float_mode(callers_);
  }

 private:
  FloatMode callers_;
};

// Clears the flags and returns those that were set. Use it before a call and again after it.
inline FloatFlags take_float_flags() {
  const uint32_t status = read_float_status();
  if (status & all_float_flags) write_float_status(status & ~all_float_flags);
  return status & all_float_flags;
}
inline void raise_float_flags(FloatFlags flags) {
  if (flags) write_float_status(read_float_status() | flags);
}

}  // namespace gemmkit::runtime
