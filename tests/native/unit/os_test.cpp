#include "runtime/os.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <random>

#include "runtime/processor_groups.h"
#include "tuning/log.h"
#include "tuning/table.h"

namespace gemmkit::runtime {
namespace {

constexpr uint64_t first_cpus(int count) { return ~uint64_t{0} >> (64 - count); }

std::vector<int> threads_per_group(const ProcessorGroups& groups, int threads) {
  std::vector<int> counts(3);
  for (int worker = 0; worker < threads; ++worker) ++counts.at(groups.group_of(worker));
  return counts;
}

TEST_CASE("every processor group is counted, and gets a thread for each of its CPUs") {
  ProcessorGroups groups{{first_cpus(64), first_cpus(48), first_cpus(16)}, 1, first_cpus(48)};
  for (int round = 0; round < 2; ++round) {
    CHECK(groups.cpus() == 128);
    CHECK(threads_per_group(groups, 48) == std::vector{0, 48, 0});
    CHECK(threads_per_group(groups, 70) == std::vector{6, 48, 16});
    CHECK(threads_per_group(groups, 128) == std::vector{64, 48, 16});
    CHECK(threads_per_group(groups, 256) == std::vector{128, 96, 32});
    groups.process_mask = 0;  // What Windows reports once a worker is in another group.
  }
}

TEST_CASE("a process with an affinity mask stays in its processor group") {
  const ProcessorGroups groups{{first_cpus(64), first_cpus(64)}, 1, 0xf0f0};
  CHECK(groups.cpus() == 8);
  CHECK(groups.allows_all(groups.home, groups.process_mask));
  CHECK(!groups.allows_all(groups.home, groups.process_mask | 1));
  CHECK(!groups.allows_all(groups.home + 1, groups.process_mask));
  CHECK(threads_per_group(groups, 200) == std::vector{0, 200, 0});
}

// No legacy code page has all of these letters.
const std::string foreign = "Zo\xc3\xab \xe8\xa1\x8c\xe5\x88\x97 \xf0\x9f\x93\x90";

struct ForeignFolder {
  const std::filesystem::path parent = std::filesystem::temp_directory_path() /
                                       ("gemmkit-" + std::to_string(std::random_device()()));
  const std::filesystem::path folder = parent / u8"Zo\u00eb \u884c\u5217 \U0001f4d0";

  ForeignFolder() { std::filesystem::create_directories(folder); }
  ~ForeignFolder() {
    std::error_code ignored;  // Windows keeps a loaded library's file.
    std::filesystem::remove_all(parent, ignored);
  }
};

TEST_CASE_FIXTURE(ForeignFolder, "a path may have any letters") {
  CHECK(os::to_text(folder).ends_with(foreign));
  const auto file = folder / "file";
  const std::string path = os::to_text(file);
  CHECK(os::to_path(path) == file);

  Index offset = 0;
  CHECK(!os::append_to_file(os::to_text(folder / "no" / "file").c_str(), "one ", offset));
  CHECK(errno == ENOENT);
  CHECK(os::append_to_file(path.c_str(), "one ", offset));
  CHECK(os::append_to_file(path.c_str(), "two", offset));
  CHECK(offset == 4);
  CHECK(os::read_file(path) == "one two");
  CHECK(!os::read_file(os::to_text(folder / "none")));
  CHECK(errno == ENOENT);
}

TEST_CASE_FIXTURE(ForeignFolder, "so may that of a log, of a table, and of a table's library") {
  const std::string path = os::to_text(folder / "file");
  CHECK(tuning::Log(path).path() == path);
  CHECK(std::filesystem::file_size(folder / "file") > 0);

  std::ofstream(folder / "file") << "gemmkit-table 1\ncpu any\nisa scalar\n"
                                    "m=1 n=1 k=1 library=%C3%AB.so kernel=one\nend\n";
  CHECK_THROWS_AS(tuning::Log{path}, std::invalid_argument);
  const auto library = std::filesystem::canonical(folder) / u8"\u00eb.so";
  CHECK(tuning::read_table_file(path).at(0).library == os::to_text(library));
}

#if defined(_WIN32)
TEST_CASE_FIXTURE(ForeignFolder, "a library loads from such a path") {
  const std::filesystem::path system = _wgetenv(L"SystemRoot");
  const std::string path = os::to_text(folder / "kernels.so");
  const char* failure = nullptr;
  CHECK(!os::load_symbol(path.c_str(), "GetFileVersionInfoW", failure));
  std::filesystem::copy_file(system / "System32" / "version.dll", folder / "kernels.so");
  CHECK(os::load_symbol(path.c_str(), "GetFileVersionInfoW", failure));
}
#endif

TEST_CASE("a variable's value may have any letters") {
#if defined(_WIN32)
  _wputenv(L"OS_TEST=Zo\u00eb \u884c\u5217 \U0001f4d0");
#else
  setenv("OS_TEST", foreign.c_str(), 1);
#endif
  CHECK(std::ranges::count(os::environment(), "OS_TEST=" + foreign) == 1);
}

}  // namespace
}  // namespace gemmkit::runtime
