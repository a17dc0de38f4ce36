#include "tuning/aids.h"

#include <cstdio>
#include <cstdlib>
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

constexpr size_t max_refusals_shown = 5;
constexpr Aids none;

constinit std::atomic<const Aids*> latest{&none};
constinit Online* online_tuner = nullptr;  // It keeps its winners while it is off.
constinit runtime::Once<bool> environment;
constinit thread_local bool is_thread_unaided = false;
// Spares the others a look at thread-local storage, which can cost more than a whole lookup.
constinit std::atomic<int> unaided_threads{0};

bool has_any(const Aids& aids) { return aids.table || aids.log || aids.online; }

template <class Aid>
void publish(Aid* Aids::* member, Aid* aid) {
  Aids changed = *latest;
  if (changed.*member == aid) return;
  changed.*member = aid, changed.previous = latest;
  latest = new Aids(changed);
  runtime::renew_settings_stamps();
}

void finish_log() {
  if (Log* log = latest.load()->log) log->finish();
}

void restart_in_child() {
  if (Log* log = latest.load()->log) log->restart_in_child();
  if (online_tuner) online_tuner->restart_in_child();
}

void watch_process() {
  static constinit bool is_watching = false;
  if (std::exchange(is_watching, true)) return;
  std::atexit(finish_log);
  runtime::os::call_in_forked_child(restart_in_child);
}

void open_log(const std::string& path) {
  Log *opened = path.empty() ? nullptr : new Log(path), *old = latest.load()->log;
  watch_process();
  publish(&Aids::log, opened);
  if (old) old->finish();
}

void switch_online_tuning(bool is_wanted) {
  if (is_wanted && !online_tuner) online_tuner = new Online;
  watch_process();
  publish(&Aids::online, is_wanted ? online_tuner : nullptr);
}

void warn(const std::string& text) {
  if (!text.empty()) std::fprintf(stderr, "gemmkit: %s\n", text.c_str());
}

// An entry that a later planner cannot follow should not cost a service all the others.
void load_usable_entries(const std::string& path) {
  const Table* table = new Table(path, read_table_file(path), true);
  const auto& refusals = table->refusals();
  for (size_t i = 0; i < min(refusals.size(), max_refusals_shown); ++i)
    warn("Ignoring " + refusals[i].message);
  if (refusals.size() > max_refusals_shown)
    warn("Ignoring " + std::to_string(refusals.size() - max_refusals_shown) + " more of " + path +
         ".");
  warn(table->foreign_warning());
  publish(&Aids::table, table);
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
  follow(runtime::table_variable, variables.table_path, load_usable_entries);
  follow(runtime::log_variable, variables.log_path, open_log);
  if (variables.tunes_online) switch_online_tuning(true);
  detail::may_have_aids = has_any(*latest);
  return true;
}

template <class Change>
void change_aids(Change change) {
  environment.get(follow_environment);
  change();
  detail::may_have_aids = has_any(*latest);
}

}  // namespace

const Aids* detail::find_aids() {
  environment.get(follow_environment);
  const Aids* aids = latest.load(std::memory_order_acquire);
  const bool is_unaided = unaided_threads.load(std::memory_order_relaxed) && is_thread_unaided;
  return has_any(*aids) && !is_unaided ? aids : nullptr;
}

std::string use_table(const std::string& path) {
  const Table* table = nullptr;
  if (!path.empty()) {
    table = new Table(path, read_table_file(path), true);
    if (!table->refusals().empty()) {
      const std::invalid_argument error(table->refusals().front().message);
      delete table;
      throw error;
    }
  }
  change_aids([&] { publish(&Aids::table, table); });
  return table ? table->foreign_warning() : "";
}

std::string use_log(const std::string& path) {
  const Log* old = nullptr;
  change_aids([&] { old = latest.load()->log, open_log(path); });
  return old ? old->path() : "";
}

void use_online_tuning(bool is_wanted) {
  change_aids([&] { switch_online_tuning(is_wanted); });
}

bool exchange_unaided(bool is_unaided) {
  runtime::renew_settings_stamps();
  unaided_threads += is_unaided - is_thread_unaided;
  return std::exchange(is_thread_unaided, is_unaided);
}

}  // namespace gemmkit::tuning
