// conformance [BACKEND...]: runs the suite on these backends, whether the CPU has them or not.
// With none named, on all that it has. `mock-unit` is the best of those with a portable matrix
// unit. conformance --fuzz COUNT FIRST [BACKEND...]: runs that many seeds, each on one backend in
// turn.
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <vector>

#include "../mock_unit.h"
#include "runtime/machine.h"
#include "runtime/pool.h"
#include "suite.h"

using namespace gemmkit;

namespace {

class Pool final : public Executor {
  void run(int workers, Index tasks, Task task, const void* context) override {
    runtime::Interrupt never(nullptr, nullptr);
    runtime::run_on_pool(workers, tasks, task, context, never);
  }
};

Byte* map_between_guard_pages(Index bytes) {
  constexpr Index guard = 1 << 16;
  void* pages = mmap(nullptr, bytes + 2 * guard, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
  if (pages == MAP_FAILED) std::abort();
  Byte* region = static_cast<Byte*>(pages) + guard;
  if (mprotect(region, bytes, PROT_READ | PROT_WRITE) != 0) std::abort();
  return region;
}

void print(const char* text) {
  std::fputs(text, stdout);
  std::fflush(stdout);
}

// Written before each case, since a signal handler may not format it.
char current_case[80];

void name_case_and_die(int number) {
  [[maybe_unused]] const auto written = write(STDOUT_FILENO, current_case, strlen(current_case));
  signal(number, SIG_DFL);
  raise(number);
}

bool run_fuzzer(const std::vector<const Backend*>& chosen, const conformance::Platform& platform,
                long long count, long long first) {
  constexpr int max_failures = 10;
  // Processor time, so that only an endless loop is stopped and never a starved process.
  constexpr itimerval patience{.it_interval = {}, .it_value = {.tv_sec = 60, .tv_usec = 0}};
  for (int number : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGVTALRM})
    signal(number, name_case_and_die);
  long long done = 0, refused = 0, failures = 0;
  for (; done < count && failures < max_failures; ++done) {
    const long long seed = first + done;
    const Backend& backend = *chosen[seed % chosen.size()];
    std::snprintf(current_case, sizeof current_case, "%s: case %lld crashed or hung\n",
                  backend.name, seed);
    setitimer(ITIMER_VIRTUAL, &patience, nullptr);
    const conformance::Verdict verdict = conformance::fuzz(backend, platform, seed);
    refused += verdict == conformance::Verdict::refused;
    failures += verdict == conformance::Verdict::wrong;
  }
  std::printf(
      "Fuzzed %lld cases from seed %lld on %zu backends: %lld failures, %lld refused for "
      "want of scratch\n",
      done, first, chosen.size(), failures, refused);
  return done > refused && failures == 0;
}

}  // namespace

int main(int count, char** arguments) {
  Pool pool;
  conformance::Platform platform{.regions = {}, .threads = &pool, .print = print};
  for (Byte*& region : platform.regions)
    region = map_between_guard_pages(conformance::region_bytes);

  const bool fuzzes = count >= 4 && arguments[1] == std::string_view("--fuzz");
  std::vector<std::string_view> names(arguments + (fuzzes ? 4 : 1), arguments + count);
  const bool takes_all = names.empty();
  std::vector<const Backend*> chosen;
  for (const Backend& backend : std::span(backends, backend_count))
    if (takes_all ? runtime::supports(runtime::cpu_features(), backend)
                  : std::erase(names, backend.name) > 0)
      chosen.push_back(&backend);
  const Backend with_mock_unit = mock::backend();
  if (std::erase(names, with_mock_unit.name) > 0) chosen.push_back(&with_mock_unit);
  if (!names.empty()) {
    std::printf("There is no backend %s.\n", names[0].data());
    return EXIT_FAILURE;
  }

  bool passed = true;
  if (fuzzes)
    passed = run_fuzzer(chosen, platform, std::atoll(arguments[2]), std::atoll(arguments[3]));
  else
    for (const Backend* backend : chosen) passed &= conformance::run_suite(*backend, platform);
  return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
