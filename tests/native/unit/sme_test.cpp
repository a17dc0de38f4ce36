// What the SME kernels owe to the system and to their callers. These are skipped without SME.
#if defined(__aarch64__) && defined(__linux__)

#include <doctest/doctest.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <vector>

#include "../mock_unit.h"

using namespace gemmkit;

namespace {

const MatrixUnit* const sme = runtime::machine().backend->matrix_unit;

// A row of float32 tiles, with the sums that portable code gives it.
class Row {
 public:
  explicit Row(Index depth) : depth_(depth), operands_(6 * depth * lines) {
    for (size_t i = 0; i < operands_.size(); ++i) operands_[i] = float(i * 7919 % 1009) / 503 - 1;
    run(mock::unit, expected_);
  }

  bool is_right_on_sme() {
    run(*sme, found_);
    return found_ == expected_;
  }

 private:
  static constexpr Index lines = unit_panel_bytes / 4;

  void run(const MatrixUnit& unit, std::vector<float>& sums) const {
    const Byte* const a = reinterpret_cast<const Byte*>(operands_.data());
    const Index panel = depth_ * unit_panel_bytes;
    std::fill(sums.begin(), sums.end(), 0);
    unit.float32.multiply({a, a + 2 * panel, panel, depth_, 2, reinterpret_cast<Byte*>(sums.data()),
                           4 * unit_panel_bytes});
  }

  const Index depth_;
  std::vector<float> operands_;
  std::vector<float> expected_ = std::vector<float>(8 * lines * lines), found_ = expected_;
};

// Whether a signal came in streaming mode. Linux says so in the record of the SVE registers.
bool was_streaming(void* context) {
  constexpr uint32_t sve_magic = 0x53564501, extra_magic = 0x45585401;
  struct Record {
    uint32_t magic, size;
    uint16_t vector_length, flags;
  };
  const Byte* next = static_cast<ucontext_t*>(context)->uc_mcontext.__reserved;
  for (Record record;;) {
    std::memcpy(&record, next, sizeof record);
    if (record.magic == 0) return false;
    if (record.magic == sve_magic) return record.flags & 1;
    if (record.magic == extra_magic)  // Long vectors do not fit, so this points to more records.
      std::memcpy(&next, next + 8, sizeof next);
    else
      next += record.size;
  }
}

// Multiplies until `handle` has interrupted streaming mode so many times. True if all was right.
bool multiply_under_signals(int wanted, void (*handle)()) {
  static void (*action)();
  static volatile sig_atomic_t left, patience;
  action = handle;
  left = wanted;
  patience = 5000;
  struct sigaction before, handler = {};
  handler.sa_flags = SA_SIGINFO | SA_RESTART;
  handler.sa_sigaction = [](int, siginfo_t*, void* context) {
    patience = patience - 1;
    if (left == 0 || !was_streaming(context)) return;
    left = left - 1;
    action();
  };
  Row row(256);
  sigaction(SIGALRM, &handler, &before);
  const itimerval often{{0, 2000}, {0, 2000}}, never{};
  setitimer(ITIMER_REAL, &often, nullptr);
  bool is_right = true;
  while (left > 0 && patience > 0) is_right &= row.is_right_on_sme();
  setitimer(ITIMER_REAL, &never, nullptr);
  sigaction(SIGALRM, &before, nullptr);
  return is_right && left == 0;
}

}  // namespace

TEST_CASE("SME: the floating-point flags stay as they were" * doctest::skip(!sme)) {
  using namespace runtime;
  Row row(3);
  for (const FloatFlags flags : {FloatFlags{0}, float_flag::overflow, float_flag::underflow}) {
    take_float_flags();
    raise_float_flags(flags);
    CHECK(row.is_right_on_sme());
    CHECK(sme->has_underflowed() == (flags == float_flag::underflow));
    CHECK(take_float_flags() == flags);
  }
}

TEST_CASE("SME: sums survive a signal whose handler uses the unit too" * doctest::skip(!sme)) {
  static Row inner(1);
  static volatile sig_atomic_t failures = 0;
  CHECK(multiply_under_signals(20, [] { failures = failures + !inner.is_right_on_sme(); }));
  CHECK(failures == 0);
}

TEST_CASE("SME: both processes finish a sum that a fork interrupts" * doctest::skip(!sme)) {
  static volatile pid_t child = -1;
  const bool is_right = multiply_under_signals(1, [] { child = fork(); });
  if (child == 0) _exit(!is_right);
  int status = -1;
  REQUIRE(child > 0);
  waitpid(child, &status, 0);
  CHECK(is_right);
  CHECK(status == 0);
}

// The instructions are given as numbers, since this file is built by assemblers without SME too.
TEST_CASE("SME: a caller's dormant ZA is saved before the unit is used" * doctest::skip(!sme)) {
  Row row(2);
  Index length;
  asm(".inst 0x04bf5829\nmov %0, x9" : "=r"(length) : : "x9");  // rdsvl x9, #1
  std::vector<Byte> za(length * length), saved(za.size());
  for (size_t i = 0; i < za.size(); ++i) za[i] = Byte(i % 251 + 1);
  const uint64_t block[] = {reinterpret_cast<uint64_t>(saved.data()), uint64_t(length)};

  asm volatile(".inst 0xd503457f");  // smstart za
  for (Index slice = 0; slice < length; ++slice)
    asm volatile("mov x12, %0\nmov x9, %1\n.inst 0xe1000120"  // ldr za[w12, 0], [x9]
                 :
                 : "r"(slice), "r"(&za[slice * length])
                 : "x9", "x12", "memory");
  asm volatile("msr s3_3_c13_c0_5, %0" : : "r"(block) : "memory");  // TPIDR2_EL0
  const bool is_right = row.is_right_on_sme();
  uint64_t pending, modes;
  asm volatile("mrs %0, s3_3_c13_c0_5" : "=r"(pending) : : "memory");
  asm volatile("mrs %0, s3_3_c4_c2_2" : "=r"(modes));  // SVCR

  CHECK(is_right);
  CHECK(saved == za);
  CHECK(pending == 0);
  CHECK(modes == 0);
}

#endif
