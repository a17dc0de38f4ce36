#if !defined(NOMINMAX)  // MinGW's C++ library defines it.
#define NOMINMAX
#endif
#define WIN32_LEAN_AND_MEAN
#undef _WIN32_WINNT
#define _WIN32_WINNT 0x0A00
#include <windows.h>

#include <cerrno>
#include <cstddef>

#include "runtime/cpu.h"
#include "runtime/os.h"
#include "runtime/processor_groups.h"

namespace gemmkit::runtime::os {
namespace {

constexpr DWORD arm_dot_product_feature = 43, arm_i8mm_feature = 66;  // Older SDKs lack the names.

std::string to_utf8(std::wstring_view wide) {
  std::string text(3 * wide.size(), 0);
  text.resize(WideCharToMultiByte(CP_UTF8, 0, wide.data(), int(wide.size()), text.data(),
                                  int(text.size()), nullptr, nullptr));
  return text;
}

ProcessorGroups processor_groups() {
  DWORD_PTR process = 0, system = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &process, &system);
  struct {
    SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX head;
    PROCESSOR_GROUP_INFO more_groups[63];
  } found;
  DWORD bytes = sizeof found;
  GROUP_AFFINITY own{};
  if (!GetLogicalProcessorInformationEx(RelationGroup, &found.head, &bytes) ||
      !GetThreadGroupAffinity(GetCurrentThread(), &own))
    return {.masks = {process ? process : 1}};
  ProcessorGroups groups{{}, own.Group, process};
  const PROCESSOR_GROUP_INFO* group = found.head.Group.GroupInfo;
  for (int index = 0; index < found.head.Group.ActiveGroupCount; ++index)
    groups.masks[index] = group[index].ActiveProcessorMask;
  return groups;
}

}  // namespace

std::vector<std::string> environment() {
  std::vector<std::string> entries;
  wchar_t* const block = GetEnvironmentStringsW();
  for (const wchar_t* entry = block; entry && *entry; entry += wcslen(entry) + 1)
    entries.push_back(to_utf8(entry));
  FreeEnvironmentStringsW(block);
  return entries;
}

std::filesystem::path to_path(std::string_view text) {
  std::wstring wide(text.size(), 0);
  wide.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), int(text.size()), wide.data(),
                                  int(wide.size())));
  return wide;
}
std::string to_text(const std::filesystem::path& path) { return to_utf8(path.native()); }

int allowed_cpus() { return processor_groups().cpus(); }

std::vector<LogicalCpu> describe_cpus() {
  using Record = SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX;
  namespace field = windows_record;
  static_assert(int(RelationProcessorCore) == field::core && int(RelationNumaNode) == field::node &&
                int(RelationCache) == field::cache && CacheInstruction == field::instruction_cache);
  static_assert(offsetof(Record, Size) == field::size &&
                offsetof(Record, Processor.EfficiencyClass) == field::core_class &&
                offsetof(Record, Processor.GroupMask) == field::masks &&
                offsetof(Record, NumaNode.NodeNumber) == field::node_number &&
                offsetof(Record, NumaNode.GroupMask) == field::masks &&
                offsetof(Record, Cache.Level) == field::cache_level &&
                offsetof(Record, Cache.Type) == field::cache_type &&
                offsetof(Record, Cache.GroupMask) == field::cache_masks &&
                offsetof(GROUP_AFFINITY, Group) == field::group_in_mask &&
                sizeof(GROUP_AFFINITY) == field::mask_bytes);
  DWORD bytes = 0;
  GetLogicalProcessorInformationEx(RelationAll, nullptr, &bytes);
  std::vector<Byte> records(bytes);
  if (!GetLogicalProcessorInformationEx(RelationAll, reinterpret_cast<Record*>(records.data()),
                                        &bytes))
    return {};
  std::vector<LogicalCpu> cpus = windows_cpus({records.data(), bytes});
  const ProcessorGroups groups = processor_groups();
  std::erase_if(cpus, [&](const LogicalCpu& cpu) {
    return !groups.allows_all(cpu.id / 64, uint64_t{1} << cpu.id % 64);
  });
  return cpus;
}

uint64_t affinity_stamp() {
  DWORD_PTR process = 0, system = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &process, &system);
  return process;
}

int current_cpu() {
  PROCESSOR_NUMBER cpu;
  GetCurrentProcessorNumberEx(&cpu);
  return 64 * cpu.Group + cpu.Number;
}
void leave_cpu(int) {}

// A thread runs in one processor group, and stays in its own if it can.
bool move_thread(std::span<const int>, std::span<const int> to) {
  const auto mask_in = [&](int group) {
    KAFFINITY mask = 0;
    for (const int cpu : to)
      if (cpu / 64 == group) mask |= KAFFINITY{1} << cpu % 64;
    return mask;
  };
  const int own = current_cpu() / 64;
  const int group = mask_in(own) ? own : to.front() / 64;
  const GROUP_AFFINITY affinity{mask_in(group), WORD(group), {}};
  return processor_groups().allows_all(group, affinity.Mask) &&
         SetThreadGroupAffinity(GetCurrentThread(), &affinity, nullptr);
}

Caches caches() {
  DWORD bytes = 0;
  GetLogicalProcessorInformation(nullptr, &bytes);
  std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> entries;
  entries.resize(bytes / sizeof entries[0]);
  Caches found;
  if (!GetLogicalProcessorInformation(entries.data(), &bytes)) return found;
  for (const auto& entry : entries) {
    if (entry.Relationship != RelationCache || entry.Cache.Type == CacheInstruction) continue;
    if (entry.ProcessorMask & 1) record_cache(found, entry.Cache.Level, entry.Cache.Size);
  }
  return found;
}

CpuFeatures arm_features() {
  CpuFeatures features = cpu_feature::neon;
  if (IsProcessorFeaturePresent(arm_dot_product_feature)) features |= cpu_feature::neon_dot;
  if (IsProcessorFeaturePresent(arm_i8mm_feature)) features |= cpu_feature::neon_i8mm;
  return features;
}

bool Thread::start(int worker) {
  const auto body = [](void* self) -> DWORD { return static_cast<Thread*>(self)->run(), 0; };
  // Workers outlive a FreeLibrary, so their code must never be unloaded.
  HMODULE module;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS,
                     reinterpret_cast<LPCWSTR>(&processor_groups), &module);
  if (!(handle_ = CreateThread(nullptr, 0, body, this, 0, nullptr))) return false;
  const ProcessorGroups groups = processor_groups();
  if (const int group = groups.group_of(worker); group != groups.home) {
    const GROUP_AFFINITY affinity{groups.masks[group], WORD(group), {}};
    SetThreadGroupAffinity(handle_, &affinity, nullptr);
  }
  return true;
}

void Thread::join() {
  WaitForSingleObject(handle_, INFINITE);
  CloseHandle(handle_);
}

void call_before_fork(void (*)()) {}
void call_in_forked_child(void (*)()) {}

bool has_killed_threads() {
  // No import library has this function.
  static const auto address = reinterpret_cast<void*>(
      GetProcAddress(GetModuleHandleW(L"ntdll.dll"), "RtlDllShutdownInProgress"));
  return address && reinterpret_cast<BOOLEAN(NTAPI*)()>(address)();
}

void wait(std::atomic<uint32_t>& word, uint32_t expected, int64_t nanoseconds) {
  const DWORD limit = nanoseconds == forever ? INFINITE : DWORD(ceil_div(nanoseconds, 1'000'000));
  WaitOnAddress(&word, &expected, sizeof expected, limit);
}
void wake(std::atomic<uint32_t>& word) { WakeByAddressSingle(&word); }

const void* load_symbol(const char* library, const char* name, const char*& failure) {
  const HMODULE module = LoadLibraryW(to_path(library).c_str());
  failure = module ? "it lacks the entry point" : "it is not a DLL, or needs one that is missing";
  return module ? reinterpret_cast<const void*>(GetProcAddress(module, name)) : nullptr;
}

bool append_to_file(const char* path, std::string_view text, Index& offset) {
  offset = -1;
  const DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
  const HANDLE file = CreateFileW(to_path(path).c_str(), FILE_APPEND_DATA, sharing, nullptr,
                                  OPEN_ALWAYS, FILE_ATTRIBUTE_NORMAL, nullptr);
  if (file == INVALID_HANDLE_VALUE) {
    const DWORD cause = GetLastError();
    errno = cause == ERROR_PATH_NOT_FOUND ? ENOENT : cause == ERROR_INVALID_NAME ? EINVAL : EACCES;
    return false;
  }
  DWORD written = 0;
  const bool is_whole =
      WriteFile(file, text.data(), DWORD(text.size()), &written, nullptr) && written == text.size();
  if (LARGE_INTEGER end; is_whole && SetFilePointerEx(file, {}, &end, FILE_CURRENT))
    offset = max<Index>(end.QuadPart - std::ssize(text), -1);
  CloseHandle(file);
  errno = EIO;
  return is_whole;
}

// Large pages need a privilege that ordinary accounts lack.
void* map_pages(size_t bytes) {
  return VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}
void unmap_pages(void* pages, size_t) { VirtualFree(pages, 0, MEM_RELEASE); }

}  // namespace gemmkit::runtime::os
