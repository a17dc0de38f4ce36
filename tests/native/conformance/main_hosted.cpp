// conformance [BACKEND...]: runs the suite on these backends, whether the CPU has them or not.
// With none named, on all that it has.
#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <vector>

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

}  // namespace

int main(int count, char** arguments) {
  Pool pool;
  conformance::Platform platform{.regions = {}, .threads = &pool, .print = print};
  for (Byte*& region : platform.regions)
    region = map_between_guard_pages(conformance::region_bytes);

  std::vector<std::string_view> names(arguments + 1, arguments + count);
  bool passed = true;
  for (const Backend& backend : std::span(backends, backend_count))
    if (count == 1 ? runtime::supports(runtime::cpu_features(), backend)
                   : std::erase(names, backend.name) > 0)
      passed &= conformance::run_suite(backend, platform);
  if (!names.empty()) std::printf("There is no backend %s.\n", names[0].data());
  return passed && names.empty() ? EXIT_SUCCESS : EXIT_FAILURE;
}
