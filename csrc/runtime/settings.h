// Knobs, thread count and strict mode. Every function is safe on any thread at any time.
//
// Precedence: this thread's override > setter > environment > default.
#pragma once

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
void set_context_hook(ContextHook hook);

// The thread count for a product that gemmkit takes over from a BLAS, if that library's variables
// lower it; or else `unset`. A count that was given to gemmkit itself is never lowered.
int blas_threads();

// All of this thread's settings, valid until it next calls a function of this header.
const Settings& current_settings();

// Identifies `current_settings()`: equal stamps mean equal settings, on any thread. Never 0.
uint64_t settings_stamp();

// Invalidates every stamp. Call it when something else that Plans depend on has changed.
void renew_settings_stamps();

}  // namespace gemmkit::runtime
