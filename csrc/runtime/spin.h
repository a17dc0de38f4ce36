// Waiting without the operating system, measured by the clock: the cost of one pause instruction
// differs more than tenfold between CPUs.
#pragma once

#include <chrono>
#include <cstdint>
#include <thread>

namespace gemmkit::runtime {

using Nanoseconds = int64_t;
inline constexpr Nanoseconds microsecond = 1000, millisecond = 1000 * microsecond;

inline Nanoseconds now() {
  const auto elapsed = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::nanoseconds>(elapsed).count();
}

inline void pause_cpu() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");  // Most cores treat `yield` as no instruction at all.
#endif
}

// False if `done` is still false at `deadline`. From `polite_from` on, it keeps offering the CPU
// to other threads, among which may be the one that it waits for.
template <class Done>
bool spin_until(Done done, Nanoseconds polite_from, Nanoseconds deadline) {
  constexpr int checks_per_reading = 64;
  for (;;) {
    for (int check = 0; check < checks_per_reading; ++check) {
      if (done()) return true;
      pause_cpu();
    }
    const Nanoseconds time = now();
    if (time >= deadline) return false;
    if (time >= polite_from) std::this_thread::yield();
  }
}

}  // namespace gemmkit::runtime
