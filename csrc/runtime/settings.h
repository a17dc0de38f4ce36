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

struct SettingRange {
  const char* name;  // Its variable is GEMMKIT_ and this in upper case.
  Index lowest, highest;

  constexpr bool holds(Index value) const { return lowest <= value && value <= highest; }
};

constexpr SettingRange range_of(int setting) {
  if (setting == threads_setting) return {"num_threads", 1, max_threads};
  if (setting == strict_setting) return {"strict", 0, 1};
  return {knob_table[setting].name, knob_table[setting].lowest, knob_table[setting].highest};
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

// All of this thread's settings, valid until its next use of this header.
const Settings& current_settings();

// Never 0. Wherever it is read, on any thread, the same stamp means the same settings.
uint64_t settings_stamp();

// For a change to anything else that Plans depend on.
void renew_settings_stamps();

}  // namespace gemmkit::runtime
