// One thread's recent Plans. Planning a small product takes longer than computing it.
#pragma once

#include <memory>
#include <new>

#include "core/plan.h"
#include "core/problem_key.h"
#include "runtime/float_env.h"

namespace gemmkit::runtime {

// What a Plan depends on besides its ProblemKey. A cached Plan must be the very one that would be
// made now, or the bits would depend on earlier calls.
struct PlanContext {
  uint64_t settings_stamp;  // It also stands for the tuning state and the overrides.
  int threads, strict;      // As the call gives them.
  bool has_one_address;     // For A and B.
  bool has_fixed_scratch;

  bool operator==(const PlanContext&) const = default;
};

// A caller's arguments as it has them, if they decide a ProblemKey and a PlanContext between them.
// Making those two takes longer than a tiny product.
struct RawKey {
  int m, n, k, operations, lda, ldb, ldc, flags;

  bool operator==(const RawKey&) const = default;
};

struct CachedPlan {
  RawKey raw;  // All zeros unless `alias` has set it.
  PlanContext context;
  ProblemKey key;
  Launches launches;
  Plan plan;

  GEMMKIT_INLINE void replay(const Byte* a, const Byte* b, Byte* c, Scalar alpha, Scalar beta) {
    const StrictRounding rounding(plan.arithmetic.strict);
    launches.replay(a, b, c, alpha, beta);
  }
};

// Direct-mapped: a Plan stays until another one takes its slot.
class PlanCache {
 public:
  GEMMKIT_INLINE CachedPlan* find(const Problem& problem, const PlanContext& context) const {
    CachedPlan* cached = slots_[slot_of(problem, context)].get();
    const bool is_hit = cached && cached->context == context && cached->key.matches(problem);
    return is_hit ? cached : nullptr;
  }

  GEMMKIT_INLINE CachedPlan* find(const RawKey& raw, uint64_t settings_stamp) const {
    CachedPlan* cached = aliases_[slot_of(raw)];
    const bool is_hit =
        cached && cached->raw == raw && cached->context.settings_stamp == settings_stamp;
    return is_hit ? cached : nullptr;
  }
  void alias(const RawKey& raw, CachedPlan& cached) {
    (aliases_[slot_of(raw)] = &cached)->raw = raw;
  }

  // Null if memory is short.
  CachedPlan* keep(const Problem& problem, const PlanContext& context, const Plan& plan) {
    std::unique_ptr<CachedPlan>& slot = slots_[slot_of(problem, context)];
    if (!slot)
      slot.reset(new (std::nothrow) CachedPlan{{}, context, ProblemKey(problem), {}, plan});
    if (!slot) return nullptr;
    slot->raw = {};
    slot->context = context;
    slot->plan = plan;
    slot->launches.count = 0;
    slot->key.assign(problem);
    return slot.get();
  }

 private:
  static constexpr int slot_bits = 7;
  static constexpr uint64_t golden = 0x9e37'79b9'7f4a'7c15;

  // It mixes the sizes with what else a program is likely to alternate between.
  GEMMKIT_INLINE static size_t slot_of(const Problem& p, const PlanContext& context) {
    const uint64_t variety = 16 * (p.stack_rank + 4 * context.threads) +
                             8 * context.has_one_address + 4 * !!p.epilogue +
                             2 * !p.beta.is_zero() + (p.packed_a || p.packed_b);
    const uint64_t sizes = p.m + (uint64_t(p.n) << 11) + (uint64_t(p.k) << 22) + (variety << 33);
    const uint64_t layout = uint64_t(p.a.col_stride) * 31 + uint64_t(p.b.col_stride);
    return (sizes + (layout << 42)) * golden >> (64 - slot_bits);
  }

  GEMMKIT_INLINE static size_t slot_of(const RawKey& raw) {
    const uint32_t sizes = uint32_t(raw.m) + (raw.n << 7) + (raw.k << 14) + (raw.lda << 21);
    return (sizes + raw.operations) * uint32_t(golden >> 32) >> (32 - slot_bits);
  }

  std::unique_ptr<CachedPlan> slots_[1 << slot_bits];
  CachedPlan* aliases_[1 << slot_bits] = {};
};

}  // namespace gemmkit::runtime
