// A strategy is one way to run a product. Each has a file in strategies/, a name below, and a
// place in the list of search.cpp.
#pragma once

#include "core/host.h"
#include "plan/loops.h"

namespace gemmkit {

struct PlanInputs {
  const Job& job;  // With the family and the orientation that are being tried.
  const CostModel& model;
  const Knobs& knobs;
  const PlanOverrides& forced;
};

inline Index forced_or(Index forced, Index chosen) {
  return forced == PlanOverrides::unset ? chosen : forced;
}

// An unlikely strategy is priced only if forced choices leave no other. That keeps planning quick,
// and is how the knobs limit a strategy.
enum class Prospect : uint8_t { impossible, unlikely, likely };

inline Prospect likely_if(bool condition) {
  return condition ? Prospect::likely : Prospect::unlikely;
}

// Prices a Plan, keeps it if it is the cheapest so far, and says whether it was.
using Offer = FunctionRef<bool, Plan&>;

// Offers the ways to cut C, the stack or k into tasks for so many workers: plan/tasks.cpp.
void offer_cuts(const PlanInputs& in, const Plan& whole, int workers, Offer offer);

// The scratch of route/blocked.cpp: plan/scratch.cpp.
void lay_out_blocks(const Job& job, Plan& plan);

// The call, its tasks and what the workers do together: plan/tasks.cpp.
void count_tasks(const Loops& loops, Work& work);

class Strategy {
 public:
  virtual Form form() const { return Form::chain; }

  // The Plan has only its route and its arithmetic so far.
  virtual Prospect prospect(const PlanInputs& in, const Plan& plan) const = 0;

  // Chooses the packing, the tile and the blocks for one worker. False if that cannot be done with
  // the forced choices.
  virtual bool arrange(const PlanInputs& in, Plan& plan) const = 0;

  // Whether this is the strategy that counts a finished Plan.
  virtual bool counts(const Plan& plan) const = 0;
  virtual void count(const Loops& loops, Work& work) const = 0;

  // A strategy with a route of its own replaces these two.
  virtual void cut(const PlanInputs& in, const Plan& whole, int workers, Offer offer) const {
    offer_cuts(in, whole, workers, offer);
  }
  virtual void lay_out_scratch(const Job& job, Plan& plan) const { lay_out_blocks(job, plan); }

  double seconds(const Job& job, const Plan& plan, const CostModel& model) const {
    const Loops loops(job, plan, model);
    Work work;
    count_tasks(loops, work);
    count(loops, work);
    return model.seconds(work);
  }

 protected:
  ~Strategy() = default;
};

namespace strategy {
extern const Strategy* const across;
extern const Strategy* const codes;
extern const Strategy* const dots;
extern const Strategy* const in_place;
extern const Strategy* const matrix_unit;
extern const Strategy* const packed;
extern const Strategy* const sliced;
extern const Strategy* const streamed;
extern const Strategy* const transposing;
}  // namespace strategy

}  // namespace gemmkit
