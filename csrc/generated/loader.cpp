#include "generated/loader.h"

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <map>
#include <mutex>
#include <span>

#include "build_id.h"
#include "runtime/machine.h"
#include "runtime/os.h"
#include "runtime/trusted_path.h"

namespace gemmkit::runtime {
namespace {

// CRC-32, as zlib computes it.
uint32_t checksum(std::string_view bytes) {
  uint32_t crc = ~0u;
  for (const Byte byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (-(crc & 1) & 0xedb88320);
  }
  return ~crc;
}

// The system's loader may crash on a file that is cut short, so the name carries a checksum.
std::string check_file(const std::string& path) {
  std::error_code status;
  if (!std::filesystem::is_regular_file(os::to_path(path), status)) return "there is no such file";
  if (const std::string reason = why_untrusted(path); !reason.empty())
    return "it is code, and " + reason +
           ". Only you or root may own or write to a library and the folders above it";
  const auto bytes = os::read_file(path);
  if (!bytes) return std::string("it cannot be read (") + std::strerror(errno) + ")";
  char ending[16];
  std::snprintf(ending, sizeof ending, ".%08x.so", static_cast<unsigned>(checksum(*bytes)));
  return path.ends_with(ending) ? "" : "its contents do not match the checksum in its name";
}

// Null, with `error` set, for a library that this process cannot use.
const GeneratedLibrary* load(const std::string& path, std::string& error) {
  std::error_code status;
  // The loader would search its own folders for a bare name.
  const std::string absolute = os::to_text(std::filesystem::absolute(os::to_path(path), status));
  error = check_file(absolute);
  if (!error.empty()) return nullptr;
  const char* failure = nullptr;
  const auto* contents = static_cast<const GeneratedLibrary*>(
      os::load_symbol(absolute.c_str(), "gemmkit_generated", failure));
  const std::string isa = machine().backend->name;
  if (!contents)
    error = std::string("it cannot be loaded (") + failure + ")";
  else if (std::strcmp(contents->build, build_id) != 0)
    error = "it was generated with another build of gemmkit";
  else if (contents->isa != isa)
    error = std::string("it is for ") + contents->isa + ", and this process uses " + isa;
  return error.empty() ? contents : nullptr;
}

}  // namespace

const GeneratedKernel* find_generated(const std::string& path, const std::string& name,
                                      std::string& error) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  // Never destroyed, since a call may come during exit.
  static auto& libraries = *new std::map<std::string, const GeneratedLibrary*>;
  const GeneratedLibrary*& library = libraries[path];
  if (!library) library = load(path, error);
  if (!library) return nullptr;
  for (const GeneratedKernel* kernel : std::span(library->kernels, library->count))
    if (kernel->name == name) return kernel;
  error = "it has no kernel named " + name;
  return nullptr;
}

void use_generated(const Problem& problem, const GeneratedKernel& kernel, Plan& plan) {
  static constinit std::atomic<bool> has_warned{false};
  if (adopt_generated(problem, machine(), kernel, plan) || has_warned.exchange(true)) return;
  std::fprintf(
      stderr,
      "gemmkit: Using the built-in kernels for a %lld x %lld x %lld product: the generated "
      "kernel %s is for other sizes, strides, types or arithmetic.\n",
      static_cast<long long>(problem.m), static_cast<long long>(problem.n),
      static_cast<long long>(problem.k), kernel.name);
}

}  // namespace gemmkit::runtime
