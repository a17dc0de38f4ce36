// The kernel conformance suite. It is freestanding, so that it runs wherever the engine does.
#pragma once

#include "core/host.h"
#include "core/machine.h"

namespace gemmkit::conformance {

// Each operand gets a region of its own and touches one end of it, where a guard page should be.
enum Region {
  for_a,
  for_b,
  for_c,
  for_old_c,
  for_bias,
  for_residual,
  for_scale,
  for_codes,
  for_packed,
  for_scratch,
  region_count
};
inline constexpr Index region_bytes = 8 << 20;

struct Platform {
  Byte* regions[region_count];  // Aligned to a cache line.
  Executor* threads;            // May be null.
  void (*print)(const char* text);
};

// It ends where its region does, so that an overrun faults.
class RegionScratch final : public Scratch {
 public:
  explicit RegionScratch(Byte* region) : end_(region + region_bytes) {}
  Byte* reserve(Index bytes) override {
    return bytes <= region_bytes ? end_ - round_up(bytes, cache_line) : nullptr;
  }

 private:
  Byte* const end_;
};

// Prints any failures, then one line that ends in the digest of the strict-mode results.
bool run_suite(const Backend& backend, const Platform& platform);

// The parts of it that are in composites.cpp and factorisations.cpp. They print only failures.
bool run_composites(const Backend& backend, const Platform& platform);
bool run_factorisations(const Backend& backend, const Platform& platform);

// Prints the digest that was found, if it is not the recorded one.
bool has_digest(const Platform& platform, const char* name, uint64_t found, uint64_t recorded);

// One case that its seed describes in full: see fuzz.cpp. Prints it if it fails.
enum class Verdict { right, refused, wrong };
Verdict fuzz(const Backend& backend, const Platform& platform, uint64_t seed);

}  // namespace gemmkit::conformance
