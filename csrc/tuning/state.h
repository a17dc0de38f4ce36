// The tuning table, the log and online tuning, as far as the process uses any.
#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "core/epilogue.h"
#include "core/plan.h"

namespace gemmkit::tuning {

class Log;
class Online;
class Table;

// Takes the place of a user's map while plans are timed: that must see each element only once.
inline constexpr BlockVisitor idle_map{[](const BlockVisitor&, const Matrix&, Index, Index) {}};

// Never changed or freed, nor is what it points to: a call on any thread may still be using it.
struct TuningState {
  const Table* table = nullptr;
  Log* log = nullptr;
  Online* online = nullptr;
  const TuningState* previous = nullptr;  // Keeps it reachable, for leak checkers.
};

// What a call on this thread uses. The first use reads the environment.
const TuningState& current_state();

// False if `current_state()` has no log, which a call can learn here with one load.
inline constinit std::atomic<bool> may_have_log{true};

// These three must not run at the same time as each other. An empty path turns the feature off; a
// bad file throws std::invalid_argument and changes nothing.

// Returns warnings about the entries that it leaves out. With `bytes`, the file is not read.
std::vector<std::string> use_table(const std::string& path, const std::string* bytes = nullptr);
// Returns the path of the log that it replaces.
std::string use_log(const std::string& path);
void use_online_tuning(bool is_wanted);

// For the tuners. While the first is set, this thread's calls use none of the three; the second
// binds its Plans. Each returns the old value.
bool exchange_bypass(bool bypasses);
PlanOverrides exchange_plan_overrides(const PlanOverrides& overrides);

// Null unless this thread has any.
const PlanOverrides* plan_overrides();

}  // namespace gemmkit::tuning
