// Compares soft_fma with the C library's fma, bits and flags, on operands chosen to hit every
// rounding case. Usage: soft_fma_check CASES. Prints the first mismatch and fails, or prints the
// cases compared.
#include <bit>
#include <cfenv>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <random>
#include <utility>

#include "simd/soft_fma.h"

namespace {

// IEEE 754 leaves two choices about flags to the processor, and soft_fma makes x86's.
bool has_reference_flags() {
#ifdef __x86_64__
  return __builtin_cpu_supports("fma");
#else
  return false;
#endif
}

template <class T, class Bits>
class Checker {
  using Limits = std::numeric_limits<T>;
  static constexpr int digits = Limits::digits;

 public:
  long run(long cases) {
    const T special[] = {0,
                         Limits::denorm_min(),
                         Limits::min(),
                         T{0.5},
                         1,
                         Limits::max(),
                         Limits::infinity(),
                         Limits::quiet_NaN(),
                         Limits::signaling_NaN()};
    for (T a : special)
      for (T b : special)
        for (T c : special)
          for (int signs = 0; signs < 8; ++signs)
            check(signs & 1 ? -a : a, signs & 2 ? -b : b, signs & 4 ? -c : c);
    while (compared_ < cases) check_one_of_each_kind();
    return compared_;
  }

 private:
  void check_one_of_each_kind() {
    check(any_bits(), any_bits(), any_bits());
    // Sums just under the smallest normal number, where rounding decides whether they underflow.
    check(patterned(Limits::min_exponent / 2),
          patterned(Limits::min_exponent / 2 - digits + within(3)), Limits::min());
    // Products that are ordinary, about to underflow and about to overflow.
    for (int target : {0, Limits::min_exponent - digits / 2, Limits::max_exponent}) {
      const int exponent = target + within(digits),
                split = within(Limits::max_exponent / 2 + digits);
      const T a = patterned(exponent / 2 + split), b = patterned(exponent / 2 - split);
      check(a, b, patterned(exponent + within(3 * digits)));
      check(a, b, nudged(-(a * b)));
      // A product within a hair of half the last place of c: the case that rounding twice loses.
      const T c = patterned(exponent);
      check(a, nudged(std::ldexp(T{1}, exponent - digits) / a), c);
    }
  }

  void check(T a, T b, T c) {
    const auto [expected, expected_flags] = observe(std::fma, a, b, c);
    const auto [actual, flags] = observe(gemmkit::soft_fma, a, b, c);
    ++compared_;
    if (flags != expected_flags && has_reference_flags()) {
      std::printf("fma(%a, %a, %a) raises %#x, not %#x\n", a, b, c, expected_flags, flags);
      std::exit(1);
    }
    if (std::bit_cast<Bits>(expected) == std::bit_cast<Bits>(actual)) return;
    if (std::isnan(expected) && std::isnan(actual)) return;
    std::printf("fma(%a, %a, %a) is %a, not %a\n", a, b, c, expected, actual);
    std::exit(1);
  }

  // Through a volatile pointer, so that the compiler cannot move the call past the flags.
  static std::pair<T, int> observe(T (*function)(T, T, T), T a, T b, T c) {
    T (*const volatile opaque)(T, T, T) = function;
    constexpr int flags = FE_INVALID | FE_OVERFLOW | FE_UNDERFLOW;
    if (std::fetestexcept(flags)) std::feclearexcept(flags);
    const T result = opaque(a, b, c);
    return {result, std::fetestexcept(flags)};
  }

  int within(int reach) { return static_cast<int>(random_() % (2 * reach + 1)) - reach; }
  T any_bits() { return std::bit_cast<T>(static_cast<Bits>(random_())); }
  T nudged(T x) { return std::bit_cast<T>(static_cast<Bits>(std::bit_cast<Bits>(x) + within(2))); }

  // Long runs of zeros or ones in the significand make ties and carries common.
  T patterned(int exponent) {
    const uint64_t run = (~uint64_t{0} >> random_() % 64) << random_() % 64;
    const uint64_t patterns[] = {random_(), random_() & run, random_() | run, run, ~run};
    const uint64_t significand = (patterns[random_() % 5] | uint64_t{1} << 63) >> (64 - digits);
    const T size = std::ldexp(static_cast<T>(significand), exponent - digits + 1);
    return random_() & 1 ? -size : size;
  }

  std::mt19937_64 random_{1};
  long compared_ = 0;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const long cases = std::atol(argv[1]);
  const long singles = Checker<float, uint32_t>().run(cases);
  std::printf("%ld %ld\n", singles, Checker<double, uint64_t>().run(cases));
}
