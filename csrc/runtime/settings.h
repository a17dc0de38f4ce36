// Knobs, thread count and strict mode. Every function is safe on any thread at any time.
//
// Precedence: this thread's override > setter > environment > default.
#pragma once

#include <atomic>

#include "core/knobs.h"

namespace gemmkit::runtime {

// A setting is a position in `knob_table`, or one of these two.
inline constexpr int threads_setting = knob_count;
inline constexpr int strict_setting = knob_count + 1;
inline constexpr int setting_count = knob_count + 2;

// In place of a value: leaves the setting to the next level down.
inline constexpr Index unset = -1;

// Its variable is GEMMKIT_ and its name in upper case.
constexpr Knob range_of(int setting) {
  if (setting == threads_setting) return {"num_threads", nullptr, 1, 1, max_threads, false, ""};
  if (setting == strict_setting) return {"strict", nullptr, 0, 0, 1, true, ""};
  return knob_table[setting];
}

// Reads the environment and prints its warnings, unless that has happened. Reading a setting
// implies it.
struct Environment;
const Environment& load_environment();

// The value that a call on this thread would use.
Index get_setting(int setting);

// In these three, `value` is `unset` or within the setting's range.
void set_setting(int setting, Index value);
void set_default(int setting, Index value);         // For a profile: the environment still wins.
Index exchange_override(int setting, Index value);  // Returns the old override, to be put back.

// For a host that runs several contexts on one thread, such as asyncio's tasks. The hook is called
// before a setting is read. If `copied` is not the running context, it updates both that and the
// thread's overrides.
struct ContextId {
  const void* state = nullptr;  // The host's record of the thread.
  uint64_t thread = 0, switches = 0;

  bool operator==(const ContextId&) const = default;
};
using ContextHook = void (*)(ContextId& copied);
inline constinit std::atomic<ContextHook> context_hook{nullptr};

// The thread count for a product that gemmkit takes over from a BLAS, if that library's variables
// lower it; or else `unset`. A count that was given to gemmkit itself is never lowered.
int blas_threads();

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

// Counts changes to the shared levels. Each thread keeps its own copy of the outcome, so that a
// call costs one comparison and no lock is ever held, across a fork or otherwise.
inline constinit std::atomic<uint64_t> settings_generation{1};

struct ThreadSettings {
  uint64_t generation = 0;
  uint64_t stamp = 0;  // Equal stamps mean equal settings, on any thread.
  Settings resolved;
  Level<Index> overrides;
  ContextId context;

  // Valid until this thread next calls a function of this header.
  GEMMKIT_INLINE const ThreadSettings& refreshed() {
    if (const ContextHook hook = context_hook.load(std::memory_order_relaxed)) hook(context);
    if (generation != settings_generation.load(std::memory_order_acquire)) resolve();
    return *this;
  }
  void resolve();
};
inline constinit thread_local ThreadSettings thread_settings;

inline const Settings& current_settings() { return thread_settings.refreshed().resolved; }

// Call it when something else that Plans depend on has changed.
inline void renew_settings_stamps() { ++settings_generation; }

}  // namespace gemmkit::runtime
