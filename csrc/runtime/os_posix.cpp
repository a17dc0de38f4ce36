#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#if defined(__linux__)
#include <linux/futex.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#elif defined(__APPLE__)
#include <crt_externs.h>
#include <sys/sysctl.h>
#else
extern char** environ;
#endif

#include "runtime/cpu.h"
#include "runtime/linux_affinity.h"
#include "runtime/os.h"
#include "runtime/spin.h"

namespace gemmkit::runtime::os {
namespace {

// Kernels need little, but glibc also takes every library's thread-local data from the stack.
constexpr size_t worker_stack_bytes = 2 << 20;

#if defined(__APPLE__)
Index system_number(const char* name, const char* otherwise = nullptr) {
  Index value = 0;  // Little-endian, so a 32-bit answer fits too.
  size_t size = sizeof value;
  if (sysctlbyname(name, &value, &size, nullptr, 0) == 0) return value;
  return otherwise ? system_number(otherwise) : 0;
}
#endif

size_t whole_pages(size_t bytes) { return round_up(bytes, sysconf(_SC_PAGESIZE)); }

}  // namespace

std::vector<std::string> environment() {
#if defined(__APPLE__)
  char** const environ = *_NSGetEnviron();
#endif
  std::vector<std::string> entries;
  for (char** entry = environ; entry && *entry; ++entry) entries.push_back(*entry);
  return entries;
}

std::filesystem::path to_path(std::string_view text) { return text; }
std::string to_text(const std::filesystem::path& path) { return path.native(); }

#if defined(__linux__)
int allowed_cpus() { return max(1, process_cpus().count()); }
std::vector<LogicalCpu> describe_cpus() {
  const CpuMask allowed = process_cpus();
  std::vector<int> cpus;
  for (int cpu = 0; cpu < std::ssize(allowed.bits); ++cpu)
    if (allowed.bits[cpu]) cpus.push_back(cpu);
  return sysfs_cpus([](const std::string& path) { return read_file(path).value_or(""); }, cpus);
}
uint64_t affinity_stamp() {
  const auto both = CpuMask::of_thread(getpid()).bits | CpuMask::of_thread(0).bits;
  return std::hash<decltype(CpuMask::bits)>()(both);
}
int current_cpu() { return sched_getcpu(); }

void leave_cpu(int cpu) {
  const CpuMask allowed = CpuMask::of_thread(0);
  CpuMask others = allowed;
  others.bits.reset(cpu);
  if (others.apply(pthread_self())) allowed.apply(pthread_self());
}

bool move_thread(std::span<const int> from, std::span<const int> to) {
  return CpuMask::of_thread(0).bits == CpuMask::of_cpus(from).bits &&
         CpuMask::of_cpus(to).apply(pthread_self());
}
#else
int allowed_cpus() { return max(1, static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN))); }
std::vector<LogicalCpu> describe_cpus() {
#if defined(__APPLE__)
  return sysctl_cpus([](const char* name) { return system_number(name); });
#else
  return {};
#endif
}
// macOS has no affinity: its scheduler alone chooses a thread's cluster.
uint64_t affinity_stamp() { return 0; }
int current_cpu() { return -1; }
void leave_cpu(int) {}
bool move_thread(std::span<const int>, std::span<const int>) { return false; }
#endif

Caches caches() {
#if defined(__APPLE__)
  // Level 0 is the performance cores, a cluster of which shares one L2.
  const Index sharers = max<Index>(1, system_number("hw.perflevel0.cpusperl2"));
  return {.l1d = system_number("hw.perflevel0.l1dcachesize", "hw.l1dcachesize"),
          .l2 = system_number("hw.perflevel0.l2cachesize", "hw.l2cachesize") / sharers,
          .l3 = system_number("hw.l3cachesize")};
#else
  return sysfs_caches("");
#endif
}

CpuFeatures arm_features() {
#if defined(__aarch64__) && defined(__linux__)
  return features_from_hwcap(getauxval(AT_HWCAP), getauxval(AT_HWCAP2));
#elif defined(__aarch64__) && defined(__APPLE__)
  CpuFeatures features = cpu_feature::neon;
  if (system_number("hw.optional.arm.FEAT_DotProd")) features |= cpu_feature::neon_dot;
  if (system_number("hw.optional.arm.FEAT_I8MM")) features |= cpu_feature::neon_i8mm;
  if (system_number("hw.optional.arm.FEAT_SME")) features |= cpu_feature::sme;
  if (system_number("hw.optional.arm.FEAT_SME_F64F64")) features |= cpu_feature::sme_f64;
  return features;
#elif defined(__aarch64__)
  return cpu_feature::neon;
#else
  return 0;
#endif
}

bool Thread::start(int) {
  const auto body = [](void* self) -> void* {
#if defined(__linux__)
    static_cast<Thread*>(self)->id_ = syscall(SYS_gettid);
    pthread_setname_np(pthread_self(), "gemmkit");
#elif defined(__APPLE__)
    pthread_setname_np("gemmkit");
#endif
    static_cast<Thread*>(self)->run();
    return nullptr;
  };
  pthread_attr_t attributes;
  if (pthread_attr_init(&attributes) != 0) return false;
  pthread_attr_setstacksize(&attributes, worker_stack_bytes);

  // The thread inherits the signal mask. Faults stay unblocked, so that crash reporters see them.
  sigset_t blocked, callers;
  sigfillset(&blocked);
  for (int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_SETMASK, &blocked, &callers);
  pthread_t thread;
  const bool started = pthread_create(&thread, &attributes, body, this) == 0;
  pthread_sigmask(SIG_SETMASK, &callers, nullptr);
  pthread_attr_destroy(&attributes);
  if (!started) return false;
  handle_ = reinterpret_cast<void*>(thread);
#if defined(__linux__)
  process_cpus().apply(thread);
#endif
  return true;
}

void Thread::join() {
  pthread_join(reinterpret_cast<pthread_t>(handle_), nullptr);
#if defined(__linux__)
  // Linux lists a thread for a moment after it is joined, and under a debugger for longer.
  const auto is_gone = [&] { return syscall(SYS_tgkill, getpid(), id_, 0) != 0; };
  spin_until(is_gone, 0, now() + 200 * millisecond);
#endif
}

void call_before_fork(void (*handler)()) { pthread_atfork(handler, nullptr, nullptr); }
void call_in_forked_child(void (*handler)()) { pthread_atfork(nullptr, nullptr, handler); }
bool has_killed_threads() { return false; }

#if defined(__linux__)
// std::atomic's own wait would spin and yield again after our spin has ended.
void wait(std::atomic<uint32_t>& word, uint32_t expected, int64_t nanoseconds) {
  const timespec limit{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, expected, nanoseconds == forever ? nullptr : &limit,
          nullptr, 0);
}
void wake(std::atomic<uint32_t>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1, nullptr, nullptr, 0);
}
#else
void wait(std::atomic<uint32_t>& word, uint32_t expected, int64_t nanoseconds) {
  if (nanoseconds == forever) return word.wait(expected);
  usleep(100);  // std::atomic has no wait with a limit.
}
void wake(std::atomic<uint32_t>& word) { word.notify_one(); }
#endif

const void* load_symbol(const char* library, const char* name, const char*& failure) {
  void* handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  const void* symbol = handle ? dlsym(handle, name) : nullptr;
  if (!symbol && !(failure = dlerror())) failure = "a null symbol";
  return symbol;
}

bool append_to_file(const char* path, std::string_view text, Index& offset) {
  offset = -1;
  // A pipe that nobody reads must not stop the program.
  const int file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666);
  if (file < 0) return false;
  const ssize_t written = write(file, text.data(), text.size());
  const int error = written < 0 ? errno : ENOSPC;
  const bool is_whole = written == std::ssize(text);
  const Index end = lseek(file, 0, SEEK_CUR);
  if (is_whole) {
    offset = max<Index>(end - written, -1);
  } else if (written > 0 && end >= written && lseek(file, 0, SEEK_END) == end) {
    // The disk is full. Once it has room again, a piece of a line would spoil the file.
    [[maybe_unused]] const int status = ftruncate(file, end - written);
  }
  close(file);
  errno = error;
  return is_whole;
}

void* map_pages(size_t bytes) {
  // Only an aligned range can become a huge page: map more, and trim both ends.
  const size_t kept = whole_pages(bytes), mapped = kept + huge_page_bytes;
  void* start = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  const size_t lead = -reinterpret_cast<uintptr_t>(start) % huge_page_bytes;
  Byte* pages = static_cast<Byte*>(start) + lead;
  if (lead) munmap(start, lead);
  munmap(pages + kept, mapped - lead - kept);
#if defined(MADV_HUGEPAGE)
  madvise(pages, kept, MADV_HUGEPAGE);
#endif
  return pages;
}

void unmap_pages(void* pages, size_t bytes) { munmap(pages, whole_pages(bytes)); }

}  // namespace gemmkit::runtime::os
