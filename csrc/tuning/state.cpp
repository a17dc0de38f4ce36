#include "tuning/state.h"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <stdexcept>
#include <utility>

#include "runtime/environment.h"
#include "runtime/once.h"
#include "runtime/os.h"
#include "tuning/log.h"
#include "tuning/online.h"
#include "tuning/table.h"

namespace gemmkit::tuning {
namespace {

constexpr TuningState none;

constinit std::atomic<const TuningState*> latest{&none};
constinit Online* online_tuner = nullptr;  // It keeps its winners while it is off.
constinit runtime::Once<bool> environment;
constinit thread_local bool thread_bypasses = false;
constinit thread_local PlanOverrides thread_overrides;

template <class Part>
void publish(Part* TuningState::* member, Part* part) {
  TuningState changed = *latest;
  if (changed.*member == part) return;
  changed.*member = part;
  changed.previous = latest;
  latest = new TuningState(changed);
  runtime::renew_settings_stamps();
}

void finish_log() {
  if (Log* log = latest.load()->log) log->finish();
}

void restart_in_child() {
  if (Log* log = latest.load()->log) log->restart_in_child();
  if (online_tuner) online_tuner->restart_in_child();
}

std::mutex switching;  // Without a GIL, two threads may switch the log or the tuner.

void watch_process() {
  static constinit std::atomic<bool> is_watching = false;
  if (is_watching.exchange(true)) return;
  std::atexit(finish_log);
  runtime::os::call_in_forked_child(restart_in_child);
}

void open_log(const std::string& path) {
  Log* opened = path.empty() ? nullptr : new Log(path);
  Log* old = latest.load()->log;
  watch_process();
  publish(&TuningState::log, opened);
  may_have_log = opened;
  if (old) old->finish();
}

void switch_online_tuning(bool is_wanted) {
  if (is_wanted && !online_tuner) online_tuner = new Online;
  watch_process();
  publish(&TuningState::online, is_wanted ? online_tuner : nullptr);
}

void load_table(const std::string& path) {
  const Table* table = new Table(path, read_table_file(path), true);
  for (const std::string& warning : table->warnings())
    std::fprintf(stderr, "gemmkit: %s\n", warning.c_str());
  publish(&TuningState::table, table);
}

// Like any bad variable, a bad file only warns.
void follow(const char* variable, const std::string& path, void (*use)(const std::string&)) {
  try {
    if (!path.empty()) use(path);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gemmkit: Ignoring %s: %s\n", variable, error.what());
  }
}

bool follow_environment() {
  const runtime::Environment& variables = runtime::load_environment();
  follow(runtime::table_variable, variables.table_path, load_table);
  follow(runtime::log_variable, variables.log_path, open_log);
  if (variables.tunes_online) switch_online_tuning(true);
  may_have_log = latest.load()->log;
  return true;
}

}  // namespace

const TuningState& current_state() {
  environment.get(follow_environment);
  return thread_bypasses ? none : *latest.load(std::memory_order_acquire);
}

std::vector<std::string> use_table(const std::string& path, const std::string* bytes) {
  environment.get(follow_environment);
  const Table* table = nullptr;
  if (!path.empty())
    table = new Table(path, bytes ? parse_table(path, *bytes) : read_table_file(path), true);
  publish(&TuningState::table, table);
  return table ? table->warnings() : std::vector<std::string>();
}

std::string use_log(const std::string& path) {
  environment.get(follow_environment);
  const std::lock_guard lock(switching);
  const Log* old = latest.load()->log;
  open_log(path);
  return old ? old->path() : "";
}

void use_online_tuning(bool is_wanted) {
  environment.get(follow_environment);
  const std::lock_guard lock(switching);
  switch_online_tuning(is_wanted);
}

bool exchange_bypass(bool bypasses) {
  runtime::renew_settings_stamps();
  return std::exchange(thread_bypasses, bypasses);
}

PlanOverrides exchange_plan_overrides(const PlanOverrides& overrides) {
  runtime::renew_settings_stamps();
  return std::exchange(thread_overrides, overrides);
}

const PlanOverrides* plan_overrides() {
  return thread_overrides == PlanOverrides{} ? nullptr : &thread_overrides;
}

}  // namespace gemmkit::tuning
