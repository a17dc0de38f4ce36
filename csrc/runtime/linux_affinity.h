// Which CPUs a Linux process may use. Linux itself knows only a mask for each thread.
#pragma once

#if defined(__linux__)
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <bitset>
#include <cstdlib>
#include <span>
#include <string>
#include <vector>

namespace gemmkit::runtime {

struct CpuMask {
  std::bitset<8192> bits;  // The kernel refuses a mask smaller than its own.

  // 0 is the calling thread. Empty if the system does not say.
  static CpuMask of_thread(pid_t thread) {
    CpuMask mask;
    sched_getaffinity(thread, sizeof bits, reinterpret_cast<cpu_set_t*>(&mask.bits));
    return mask;
  }
  static CpuMask of_cpus(std::span<const int> cpus) {
    CpuMask mask;
    for (const size_t cpu : cpus)
      if (cpu < mask.bits.size()) mask.bits.set(cpu);
    return mask;
  }
  bool apply(pthread_t thread) const {
    return !pthread_setaffinity_np(thread, sizeof bits, reinterpret_cast<const cpu_set_t*>(&bits));
  }
  int count() const { return static_cast<int>(bits.count()); }
};

// With binding on, an OpenMP runtime lists the process's CPUs as its places and then pins the main
// thread to the first. Returns all places if that explains the main thread's mask, or else none.
inline CpuMask openmp_places(void* library, const CpuMask& main) {
  const auto cpus = reinterpret_cast<int (*)()>(dlsym(library, "omp_get_num_procs"));
  const auto places = reinterpret_cast<int (*)()>(dlsym(library, "omp_get_num_places"));
  const auto size = reinterpret_cast<int (*)(int)>(dlsym(library, "omp_get_place_num_procs"));
  const auto list = reinterpret_cast<void (*)(int, int*)>(dlsym(library, "omp_get_place_proc_ids"));
  if (!cpus || !places || !size || !list) return {};
  CpuMask all;
  for (int place = 0; place < places(); ++place) {
    std::vector<int> members(size(place));
    list(place, members.data());
    all.bits |= CpuMask::of_cpus(members).bits;
    if (place == 0 && all.bits != main.bits) return {};
  }
  // GOMP_CPU_AFFINITY may name more CPUs than taskset allowed.
  return all.count() <= cpus() ? all : CpuMask{};
}

// Wheels rename their copy of the runtime and keep its symbols private, so it is found by its path.
inline std::vector<std::string> openmp_libraries() {
  std::vector<std::string> paths;
  const auto visit = [](dl_phdr_info* library, size_t, void* found) {
    const std::string_view path = library->dlpi_name;
    if (path.find("omp", path.rfind('/')) != path.npos)
      static_cast<std::vector<std::string>*>(found)->emplace_back(path);
    return 0;
  };
  // Asking a runtime may start it early, which is worth it only if it pins threads.
  const auto variables = {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"};
  if (std::ranges::any_of(variables, [](const char* name) { return std::getenv(name); }))
    dl_iterate_phdr(visit, &paths);
  return paths;
}

// The main thread's mask, which is the one that taskset sets, as it was before OpenMP narrowed it;
// and the calling thread's. Other threads do not count: a BLAS's idle ones keep an old mask.
inline CpuMask process_cpus() {
  const CpuMask main = CpuMask::of_thread(getpid());
  CpuMask all{main.bits | CpuMask::of_thread(0).bits};
  if (all.count() >= sysconf(_SC_NPROCESSORS_ONLN)) return all;
  try {
    for (const std::string& path : openmp_libraries())
      if (void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
        all.bits |= openmp_places(library, main).bits;
        dlclose(library);
      }
  } catch (const std::bad_alloc&) {  // The product can still run on the CPUs found so far.
  }
  return all;
}

}  // namespace gemmkit::runtime
#endif
