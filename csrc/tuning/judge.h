// Whether one way to compute is faster than another, given noisy timings of both. Online tuning,
// offline tuning, the sweep of the knobs and the reports all ask here.
#pragma once

#include <span>
#include <vector>

#include "core/plan.h"

namespace gemmkit::tuning {

// Of one product: the incumbent's time over the challenger's, in each round in which they took
// turns. A drift in the machine's speed cancels within a round.
using Speedups = std::vector<double>;

struct Verdict {
  double speedup = 1;  // The geomean, over the products, of the median round.
  double worst = 1;    // Of the product that gains least.
  double margin = 0;   // What `speedup` has to exceed 1 by: the required gain, or more for noise.
  bool is_harmless = true;  // No product loses more than the others' gain justifies.
  bool is_faster = false;   // It clears the margin, and is harmless.
};

// Every product has at least one round. The best of many challengers was also lucky, so judge it
// by fresh rounds.
Verdict judge(std::span<const Speedups> products, double required_gain);

// The fraction by which a Plan must beat an incumbent that takes these seconds; it may be infinite.
double required_gain(const Plan& incumbent, const Plan& challenger, double seconds);

}  // namespace gemmkit::tuning
