// The one table of knobs. Getters, setters, GEMMKIT_* variables, docs and the tuner derive from it.
#pragma once

#include "core/types.h"

namespace gemmkit {

// The value of every knob. "Work" is m * n * k, weighted so that one unit is a float32
// multiply-add.
struct Knobs {
  Index parallel_threshold, par_mnk_per_worker, parallel_oversample, packed_oversample;
  Index kc, mc_reg_panels, nc_reg_panels;
  Index lhs_pack_threshold, rhs_pack_threshold, shared_lhs_mnk;
  Index direct_bytes, small_k_threshold, small_mn_dim, deep_kc_bytes;
  Index gemv_threshold, gemv_parallel_bytes, k_stream_max;
  Index fast_math;

  bool operator==(const Knobs&) const = default;
};

struct Knob {
  const char* name;
  Index Knobs::* value;
  Index initial, lowest, highest;
  bool changes_bits;  // Never in strict mode.
  const char* meaning;

  constexpr bool holds(Index x) const { return lowest <= x && x <= highest; }
};

// clang-format off
inline constexpr Knob knob_table[] = {
    {"parallel_threshold", &Knobs::parallel_threshold, 400'000, 0, largest_index, false,
     "Work below which a product runs on one thread. Above it the cost model decides; 0 threads every product."},
    {"par_mnk_per_worker", &Knobs::par_mnk_per_worker, 200'000, 1, largest_index, false,
     "Least work that another worker must take off each of the others."},
    {"parallel_oversample", &Knobs::parallel_oversample, 4, 1, 1024, false,
     "Most tasks per worker, so that a slow worker holds nobody up."},
    {"packed_oversample", &Knobs::packed_oversample, 4, 1, 1024, false,
     "The same when an operand is prepacked."},
    {"kc", &Knobs::kc, 0, 0, 65536, true,
     "Depth of one chunk of the sum, in elements, but on the deep-K route; 0 derives it from the caches."},
    {"mc_reg_panels", &Knobs::mc_reg_panels, 0, 0, 65536, false,
     "Rows of a block of A, in register tiles; 0 derives it from the caches."},
    {"nc_reg_panels", &Knobs::nc_reg_panels, 0, 0, 4096, false,
     "Columns of a block of B, in register tiles; 0 derives it from the L2 cache."},
    {"lhs_pack_threshold", &Knobs::lhs_pack_threshold, 128, 0, largest_index, false,
     "Columns of C above which an A without contiguous rows is always packed. Up to it the cost model decides."},
    {"rhs_pack_threshold", &Knobs::rhs_pack_threshold, 48, 0, largest_index, false,
     "Rows of C above which a B larger than a quarter of L3 is always packed. Up to it the cost model decides, and B may be read in shallow slices."},
    {"shared_lhs_mnk", &Knobs::shared_lhs_mnk, 2'000'000'000, 0, largest_index, false,
     "Work from which workers share one packed block of A instead of each packing its own. They share a packed B from a 64th of it."},
    {"direct_bytes", &Knobs::direct_bytes, 262144, 0, 1 << 24, false,
     "Most bytes of A, B and C together for the direct route, which has no blocking."},
    {"small_k_threshold", &Knobs::small_k_threshold, 16, 0, 256, false,
     "Largest k for the small-K route, which writes C row by row."},
    {"small_mn_dim", &Knobs::small_mn_dim, 128, 0, 1024, true,
     "Side of the largest square C for the deep-K route, which shares out k among the workers."},
    {"deep_kc_bytes", &Knobs::deep_kc_bytes, 524288, 1024, 1 << 30, true,
     "Bytes of A and B in one chunk of the deep-K route."},
    {"gemv_threshold", &Knobs::gemv_threshold, 4, 0, 64, false,
     "Largest m or n for the gemv route, which never packs a B that it can read in place."},
    {"gemv_parallel_bytes", &Knobs::gemv_parallel_bytes, 98304, 0, largest_index, false,
     "Bytes of operands from which a product that is bound by memory may be threaded."},
    {"k_stream_max", &Knobs::k_stream_max, 32, 1, 4096, false,
     "Rows of a streamed operand that are read side by side."},
    {"fast_math", &Knobs::fast_math, 0, 0, 1, true,
     "1 lets large products multiply less, under a weaker bound on the error. No tuner sets it."},
};
// clang-format on
inline constexpr int knob_count = sizeof(knob_table) / sizeof(Knob);
static_assert(sizeof(Knobs) == knob_count * sizeof(Index), "every knob needs a row in the table");

constexpr Knobs default_knobs() {
  Knobs knobs{};
  for (const Knob& knob : knob_table) knobs.*knob.value = knob.initial;
  return knobs;
}

// Only the knobs that change the bits keep their values.
inline Knobs with_default_schedule(const Knobs& given) {
  constexpr Knobs defaults = default_knobs();
  Knobs knobs = defaults;
#pragma GCC unroll 32
  for (const Knob& knob : knob_table)
    if (knob.changes_bits) knobs.*knob.value = given.*knob.value;
  return knobs;
}

inline constexpr int max_threads = 1024;

// One call's snapshot of everything that a user can set.
struct Settings {
  Knobs knobs = default_knobs();
  int threads = 1;
  bool strict = false;
};

// How many times some work holds what the knobs ask for a worker.
inline double shares_of_work(const Knobs& knobs, double work) {
  return work < double(knobs.parallel_threshold) ? 0 : work / double(knobs.par_mnk_per_worker);
}

// The last of w workers saves 1 / (w * (w - 1)) of the time, and that has to be a whole share.
inline bool pays_for(Index workers, double shares) {
  return double(workers * (workers - 1)) <= shares;
}

inline int useful_workers(const Settings& settings, double work) {
  const double shares = shares_of_work(settings.knobs, work);
  int workers = settings.threads;
  while (workers > 1 && !pays_for(workers, shares)) workers -= (workers + 3) / 4;
  return workers;
}

}  // namespace gemmkit
