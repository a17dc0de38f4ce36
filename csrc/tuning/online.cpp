#include "tuning/online.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "engine/check.h"
#include "engine/engine.h"
#include "predict/rank.h"
#include "runtime/float_env.h"
#include "runtime/machine.h"
#include "runtime/memory.h"
#include "tuning/judge.h"
#include "tuning/state.h"

namespace gemmkit::tuning {
namespace {

using runtime::Nanoseconds;

constexpr Index max_rivals = 6;
constexpr Index max_shapes = 16384;
constexpr Index max_output_bytes = 64 << 20;
constexpr double min_multiply_adds = 32768;  // Below this, no Plan saves what finding it costs.

constexpr Nanoseconds trial_limit = 100 * runtime::millisecond;
// A trial that took longer was paused, which must not put off all others for many times as long.
constexpr Nanoseconds max_charged = 4 * trial_limit;
// All trials together get this much, and this share of the time since tuning began.
constexpr Nanoseconds first_allowance = 1000 * runtime::millisecond;
constexpr Nanoseconds share_divisor = 50;

constexpr Nanoseconds burst = 40 * runtime::microsecond;
constexpr int search_rounds = 3;
constexpr int min_duels = 3;
constexpr int max_duels = 7;

bool is_tiny(const Shape& s) {
  return double(s.m) * double(s.n) * double(s.k) * double(s.batch_count) < min_multiply_adds;
}

// Points C at zeros with its strides, and its place within a page. False if they are too many.
bool redirect_output(Problem& problem, runtime::Buffer& buffer) {
  constexpr uintptr_t page = 4096;
  constexpr uintptr_t middle = uintptr_t{1} << (8 * sizeof(uintptr_t) - 1);
  intptr_t sizes[max_stack_axes + 2] = {intptr_t(problem.m), intptr_t(problem.n)};
  intptr_t strides[max_stack_axes + 2] = {intptr_t(problem.c.row_stride),
                                          intptr_t(problem.c.col_stride)};
  for (int axis = 0; axis < problem.stack_rank; ++axis) {
    sizes[axis + 2] = problem.stack[axis].size;
    strides[axis + 2] = problem.stack[axis].c;
  }
  Extent extent;
  if (!find_extent({reinterpret_cast<const Byte*>(middle), problem.stack_rank + 2, sizes, strides,
                    size_of(problem.c.type)},
                   extent) ||
      extent.end - extent.begin > uintptr_t{max_output_bytes})
    return false;
  const size_t bytes = extent.end - extent.begin + page;
  if (!buffer.grow(bytes)) return false;
  std::memset(buffer.data(), 0, bytes);
  Byte* corner = buffer.data() + (middle - extent.begin);
  problem.c.data = corner + (uintptr_t(problem.c.data) - uintptr_t(corner)) % page;
  return true;
}

class TrialRun {
 public:
  TrialRun(const Problem& problem, const Settings& settings, const Online::Run& run,
           Online::Clock clock)
      : now_(clock), settings_(settings), run_(run), problem_(problem) {
    if (!problem.epilogue || !problem.epilogue->visitor) return;
    epilogue_ = *problem.epilogue;
    epilogue_.visitor = &idle_map;
    problem_.epilogue = &epilogue_;
  }

  // In a frame of its own, so that its Job has left the stack before the ranking begins.
  [[gnu::noinline]] bool plan_and_estimate(Plan& usual) {
    Job job(problem_, runtime::machine(), settings_.strict);
    if (!plan_job(job, runtime::machine(), settings_, {}, usual)) return false;
    each_ = usual.seconds * 1e9;
    return true;
  }

  std::optional<PlanOverrides> winner() {
    Plan usual;
    if (!plan_and_estimate(usual)) return {};
    if (!has_time_for(4 + 2 * min_duels) || !redirect_output(problem_, output_)) return {};

    const PlanOverrides default_bits;
    std::vector<predict::Candidate> rivals(max_rivals);
    rivals.resize(predict::rank(problem_, runtime::machine(), settings_,
                                {.fixed = {}, .same_bits_as = &default_bits}, max_rivals,
                                [&](Index place, const auto& found) { rivals[place] = found; }));
    time(usual);  // Warms the caches and wakes the workers.
    if (!has_time_for(3 + 2 * min_duels)) return {};
    each_ = time(usual);
    std::erase_if(rivals, [&](const predict::Candidate& rival) {
      return std::isinf(required_gain(usual, rival.plan, each_ * 1e-9));
    });
    const predict::Candidate* best = fastest(rivals);
    return best && beats(best->plan, usual) ? std::optional(best->forced) : std::nullopt;
  }

 private:
  bool has_time_for(int timings) const {
    return !has_failed_ &&
           double(now_()) + timings * max<double>(each_, burst) <= double(deadline_);
  }

  double time(const Plan& plan) {
    const Nanoseconds start = now_();
    Nanoseconds elapsed = 0;
    int calls = 0;
    for (; elapsed < burst && !has_failed_; ++calls, elapsed = now_() - start)
      has_failed_ = !run_(problem_, plan);
    return double(elapsed) / max(calls, 1);
  }

  // Null if none seems faster than the default.
  const predict::Candidate* fastest(const std::vector<predict::Candidate>& rivals) {
    const predict::Candidate* best = nullptr;
    double shortest = each_;
    for (int round = 0; round < search_rounds; ++round)
      for (const predict::Candidate& rival : rivals) {
        if (!has_time_for(1 + 2 * min_duels)) return best;
        const double taken = time(rival.plan);
        if (taken >= shortest) continue;
        best = &rival;
        shortest = taken;
      }
    return best;
  }

  // The best of many looks better than it is, so it is timed afresh.
  bool beats(const Plan& rival, const Plan& usual) {
    Speedups rounds;
    while (std::ssize(rounds) < max_duels && has_time_for(2)) {
      const bool goes_first = rounds.size() % 2;
      const double first = time(goes_first ? rival : usual);
      const double second = time(goes_first ? usual : rival);
      rounds.push_back(goes_first ? second / first : first / second);
    }
    if (has_failed_ || std::ssize(rounds) < min_duels) return false;
    return judge({&rounds, 1}, required_gain(usual, rival, each_ * 1e-9)).is_faster;
  }

  const Online::Clock now_;
  const Nanoseconds deadline_ = now_() + trial_limit;  // After the one calibration.
  const Settings& settings_;
  const Online::Run& run_;
  Problem problem_;
  Epilogue epilogue_;
  runtime::Buffer output_;
  double each_ = 0;  // Nanoseconds for one call of the default Plan.
  bool has_failed_ = false;
};

}  // namespace

Trial Online::next_trial(const Shape& shape) const {
  if (is_tiny(shape) || verdicts_.find(shape) || verdicts_.size() >= max_shapes)
    return Trial::never;
  const bool has_time = spent_ < first_allowance + (now_() - start_) / share_divisor;
  return has_time && !is_timing_ ? Trial::now : Trial::later;
}

void Online::try_plans(const Shape& shape, const Problem& problem, const Settings& settings,
                       const Run& run) noexcept {
  if (is_timing_.exchange(true)) return;
  const Nanoseconds start = now_();
  const runtime::FloatFlags callers_flags = runtime::take_float_flags();
  try {
    TrialRun contest(problem, settings, run, now_);
    wins_ += verdicts_.insert(shape, contest.winner()).has_value();
  } catch (const std::bad_alloc&) {  // The default Plan needs none of that memory.
  }
  runtime::take_float_flags();
  runtime::raise_float_flags(callers_flags);
  spent_ += min(now_() - start, max_charged);
  is_timing_ = false;
}

void Online::improve(const Shape& shape, const Problem& problem, const Settings& settings,
                     Plan& plan) const {
  const std::optional<PlanOverrides>* verdict = verdicts_.find(shape);
  Plan winner;
  if (verdict && *verdict &&
      make_plan(problem, runtime::machine(), settings, winner, &**verdict) == Status::ok &&
      predict::same_bits(winner, plan))
    plan = winner;
}

}  // namespace gemmkit::tuning
