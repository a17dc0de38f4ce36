#include "tuning/judge.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

namespace gemmkit::tuning {
namespace {

constexpr double standard_errors = 3;
// One product may lose this much for the sake of the others, or more if they gain much.
constexpr double tolerated_loss = 0.10;

constexpr double min_plan_gain = 0.03;
// While a core is busy elsewhere, fewer workers win by a little. Once it is back they lose a lot.
constexpr double gain_to_drop_workers = 0.25;
// Workers that are awake in a timing may be asleep in the program, and waking one takes this long.
constexpr double wake_seconds = 10e-6;
// What a Plan may lose by missing the shortcut for repeated small calls.
constexpr double shortcut_seconds = 50e-9;

// Both are of the logarithm of a speed-up.
struct Median {
  double value;
  double variance;
};

// The quartiles give the spread, so that one interrupted round does not widen it.
Median median_of(Speedups rounds) {
  constexpr double deviations_between_quartiles = 1.349;  // Of a normal distribution.
  std::ranges::sort(rounds);
  const size_t last = rounds.size() - 1;
  const double quartile_range = std::log(rounds[last - last / 4] / rounds[last / 4]);
  const double deviation = quartile_range / deviations_between_quartiles;
  return {.value = std::log(rounds[last / 2] * rounds[last - last / 2]) / 2,
          .variance = std::numbers::pi / 2 * deviation * deviation / double(rounds.size())};
}

}  // namespace

Verdict judge(std::span<const Speedups> products, double required_gain) {
  if (products.empty()) return {.margin = required_gain};
  double sum = 0;
  double variance = 0;
  double least = std::numeric_limits<double>::infinity();
  for (const Speedups& rounds : products) {
    const Median median = median_of(rounds);
    sum += median.value;
    variance += median.variance;
    least = std::min(least, median.value);
  }
  const double count = double(products.size());
  const double speedup = std::exp(sum / count);
  const double worst = std::exp(least);
  const double margin = std::max(required_gain, standard_errors * std::sqrt(variance) / count);

  const double sure_gain = speedup / (1 + margin);
  const double tolerated = std::min({1 - tolerated_loss, 1 - margin, 1 / (sure_gain * sure_gain)});
  const bool is_harmless = speedup >= 1 - margin / 2 && worst >= tolerated;
  return {speedup, worst, margin, is_harmless, is_harmless && sure_gain > 1};
}

double required_gain(const Plan& incumbent, const Plan& challenger, double seconds) {
  const int added_workers = challenger.schedule.workers - incumbent.schedule.workers;
  if (added_workers > 0 && seconds < wake_seconds) return std::numeric_limits<double>::infinity();
  const bool keeps_shortcut = challenger.generated && !challenger.scratch_bytes();
  return std::max(added_workers < 0 ? gain_to_drop_workers : min_plan_gain,
                  keeps_shortcut ? 0 : shortcut_seconds / seconds);
}

}  // namespace gemmkit::tuning
