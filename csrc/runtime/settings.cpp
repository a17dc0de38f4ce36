#include "runtime/settings.h"

#include <cstdio>

#include "runtime/environment.h"
#include "runtime/machine.h"
#include "runtime/once.h"
#include "runtime/os.h"

namespace gemmkit::runtime {
namespace {

constinit Once<Environment> environment;
constinit Level<std::atomic<Index>> from_setters, from_profile;

constinit std::atomic<uint64_t> stamps{0};

Environment read_environment() {
  Environment parsed = parse_environment(os::environment(), usable_cores());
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

}  // namespace

void ThreadSettings::resolve() {
  generation = settings_generation.load();  // First: a change after this is seen by the next call.
  for (int knob = 0; knob < knob_count; ++knob)
    resolved.knobs.*knob_table[knob].value = look_up(*this, knob);
  resolved.threads = static_cast<int>(look_up(*this, threads_setting));
  resolved.strict = look_up(*this, strict_setting);
  stamp = ++stamps;
}

const Environment& load_environment() { return environment.get(read_environment); }

Index get_setting(int setting) { return look_up(thread_settings.refreshed(), setting); }

void set_setting(int setting, Index value) {
  from_setters.set(setting, value);
  renew_settings_stamps();
}

void set_default(int setting, Index value) {
  from_profile.set(setting, value);
  renew_settings_stamps();
}

Index exchange_override(int setting, Index value) {
  const Index old = thread_settings.overrides.get(setting);
  thread_settings.overrides.set(setting, value);
  if (value != old) thread_settings.generation = 0;
  return old;
}

int blas_threads() {
  const Index limit = load_environment().blas_thread_limit;
  if (limit == unset || from_setters.get(threads_setting) != unset) return unset;
  return static_cast<int>(limit < current_settings().threads ? limit : unset);
}

}  // namespace gemmkit::runtime
