// All that differs between operating systems: os_posix.cpp and os_windows.cpp.
#pragma once

#include <atomic>
#include <filesystem>
#include <fstream>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/machine.h"
#include "runtime/topology.h"

namespace gemmkit::runtime::os {

// Every NAME=value.
std::vector<std::string> environment();

// Text is UTF-8, or on POSIX any bytes. std::filesystem's own conversions use a legacy code page
// on Windows, as does fopen, so every path goes through these.
std::filesystem::path to_path(std::string_view text);
std::string to_text(const std::filesystem::path& path);

// The file's start, up to at least `limit` bytes. If it cannot be read, nothing, and errno says
// why.
inline std::optional<std::string> read_file(const std::string& path, size_t limit = SIZE_MAX) {
  std::ifstream file(to_path(path), std::ios::binary);
  std::string bytes;
  for (char block[4096]; file && bytes.size() < limit; bytes.append(block, file.gcount()))
    file.read(block, sizeof block);
  return file.is_open() && !file.bad() ? std::optional(bytes) : std::nullopt;
}

// How many CPUs the process may run on; at least 1. A pinned thread does not lower it.
int allowed_cpus();
// Those CPUs, or none if the system does not say.
std::vector<LogicalCpu> describe_cpus();
// Changes when they do, and is much cheaper to get.
uint64_t affinity_stamp();
// The CPU that the calling thread is on, or -1 if the system does not say.
int current_cpu();
// Moves the calling thread to any other CPU that it may run on.
void leave_cpu(int cpu);
// Lets the calling thread run on `to` in place of `from`. False, with nothing done, if the system
// cannot, or if the user has given the thread other CPUs meanwhile.
bool move_thread(std::span<const int> from, std::span<const int> to);

Caches caches();
CpuFeatures arm_features();

// What Linux tells through /proc and /sys, under a `root` that is empty but for tests. Elsewhere
// the answers are "unknown". The limit is the tightest quota of this process's control group and
// its parents, in CPUs rounded up, or `largest_index`.
Index cgroup_cpu_limit(const std::string& root);
Caches sysfs_caches(const std::string& root);

// A worker's thread. It may run on all of the process's CPUs, and receives no asynchronous signal.
class Thread {
 public:
  bool start(int worker);  // Workers count from 1. False if the system refuses.
  void join();             // Returns once the system no longer lists the thread.
  virtual void run() = 0;

 protected:
  ~Thread() = default;
  long id_ = 0;  // Linux only. Elsewhere Clang would warn of it, if it were private.

 private:
  void* handle_ = nullptr;
};

void call_before_fork(void (*handler)());
void call_in_forked_child(void (*handler)());
// True while Windows runs exit handlers, by which time it has killed all other threads.
bool has_killed_threads();

// Sleeps while `word` is `expected`, until `wake` or the time limit. It may also return early.
inline constexpr int64_t forever = -1;
void wait(std::atomic<uint32_t>& word, uint32_t expected, int64_t nanoseconds = forever);
void wake(std::atomic<uint32_t>& word);

// An object in a shared library, which then stays loaded; or null, and `failure` says why.
const void* load_symbol(const char* library, const char* name, const char*& failure);

// Adds the text in one piece, whatever other processes add, and creates the file if need be.
// `offset` is where it begins, or -1 in a pipe or a terminal. False sets errno.
bool append_to_file(const char* path, std::string_view text, Index& offset);

// Whole pages, huge ones if possible, or null.
inline constexpr size_t huge_page_bytes = 2 << 20;
void* map_pages(size_t bytes);
void unmap_pages(void* pages, size_t bytes);

}  // namespace gemmkit::runtime::os
