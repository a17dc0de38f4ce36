#include "runtime/settings.h"

#include <cstdio>

#include "runtime/environment.h"
#include "runtime/machine.h"
#include "runtime/once.h"
#include "runtime/os.h"

namespace gemmkit::runtime {
namespace {

// One level of the precedence. It holds each value's complement, so that all zeros is all `unset`.
template <class Cell>
class Level {
 public:
  Index get(int setting) const { return ~cells_[setting]; }
  void set(int setting, Index value) { cells_[setting] = ~value; }

 private:
  static_assert(~unset == 0);
  Cell cells_[setting_count]{};
};

constinit Once<Environment> environment;
constinit Level<std::atomic<Index>> from_setters, from_profile;

// Counts changes to the shared levels. Each thread keeps its own copy of the outcome, so that a
// call costs one comparison and no lock is ever held, across a fork or otherwise.
constinit std::atomic<uint64_t> generation{1};
constexpr uint64_t stale = 0;
constinit std::atomic<uint64_t> stamps{0};

struct ThreadSettings {
  uint64_t generation = stale, stamp = 0;
  Settings resolved;
  Level<Index> overrides;
  ContextId context;
};
constinit thread_local ThreadSettings this_thread;
constinit std::atomic<ContextHook> context_hook{nullptr};

Environment read_environment() {
  Environment parsed = parse_environment(os::environment(), usable_cpus());
  for (const std::string& warning : parsed.warnings)
    std::fprintf(stderr, "gemmkit: %s\n", warning.c_str());
  return parsed;
}

Index look_up(const ThreadSettings& mine, int setting) {
  const Environment& variables = load_environment();
  for (Index value : {mine.overrides.get(setting), from_setters.get(setting),
                      variables.values[setting], from_profile.get(setting)})
    if (value != unset) return value;
  return variables.defaults[setting];
}

[[gnu::noinline]] ThreadSettings& resolve(ThreadSettings& mine) {
  mine.generation = generation.load();  // First: a change after this is seen by the next call.
  for (int knob = 0; knob < knob_count; ++knob)
    mine.resolved.knobs.*knob_table[knob].value = look_up(mine, knob);
  mine.resolved.threads = static_cast<int>(look_up(mine, threads_setting));
  mine.resolved.strict = look_up(mine, strict_setting);
  mine.stamp = ++stamps;
  return mine;
}

[[gnu::always_inline]] inline const ThreadSettings& up_to_date() {
  ThreadSettings& mine = this_thread;
  if (const ContextHook hook = context_hook.load(std::memory_order_relaxed)) hook(mine.context);
  if (mine.generation == generation.load(std::memory_order_acquire)) [[likely]]
    return mine;
  return resolve(mine);
}

}  // namespace

const Environment& load_environment() { return environment.get(read_environment); }

Index get_setting(int setting) { return look_up(up_to_date(), setting); }

void set_setting(int setting, Index value) {
  from_setters.set(setting, value);
  ++generation;
}

void set_default(int setting, Index value) {
  from_profile.set(setting, value);
  ++generation;
}

Index exchange_override(int setting, Index value) {
  const Index old = this_thread.overrides.get(setting);
  this_thread.overrides.set(setting, value);
  if (value != old) this_thread.generation = stale;
  return old;
}

void set_context_hook(ContextHook hook) { context_hook = hook; }

const Settings& current_settings() { return up_to_date().resolved; }

uint64_t settings_stamp() { return up_to_date().stamp; }

int blas_threads() {
  const Index limit = load_environment().blas_thread_limit;
  if (limit == unset || from_setters.get(threads_setting) != unset) return unset;
  return static_cast<int>(limit < current_settings().threads ? limit : unset);
}

void renew_settings_stamps() { ++generation; }

}  // namespace gemmkit::runtime
