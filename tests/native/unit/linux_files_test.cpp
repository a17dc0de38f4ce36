#include "runtime/os.h"

#include <doctest/doctest.h>

#include <filesystem>
#include <fstream>
#include <random>

namespace gemmkit::runtime::os {
namespace {

struct MockRoot {
  std::string root = (std::filesystem::temp_directory_path() / "gemmkit-root-").string() +
                     std::to_string(std::random_device()());

  MockRoot() { REQUIRE(std::filesystem::create_directory(root)); }
  ~MockRoot() { std::filesystem::remove_all(root); }

  void write(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(root + path).parent_path());
    std::ofstream(root + path, std::ios::binary) << text << '\n';
  }
  void mount_v2(const std::string& group) const {
    write("/proc/self/cgroup", "0::" + group);
    write("/proc/self/mountinfo",
          "21 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
          "30 21 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate");
  }
};

TEST_CASE_FIXTURE(MockRoot, "without the files there is no limit and no cache") {
  CHECK(cgroup_cpu_limit(root) == largest_index);
  CHECK(sysfs_caches(root).l1d == 0);
}

TEST_CASE_FIXTURE(MockRoot, "a cgroup v2 quota is rounded up") {
  mount_v2("/");
  const auto limit_for = [&](const char* quota) {
    write("/sys/fs/cgroup/cpu.max", quota);
    return cgroup_cpu_limit(root);
  };
  CHECK(limit_for("50000 100000") == 1);
  CHECK(limit_for("250000 100000") == 3);
  CHECK(limit_for("400000 100000") == 4);
  for (const char* none : {"max 100000", "", "100 0", "-5 100", "99999999999999999999 1", "1 2 3"})
    CHECK(limit_for(none) == largest_index);
}

#if !defined(_WIN32)  // A name there cannot have a colon.
TEST_CASE_FIXTURE(MockRoot, "the tightest of a group and its parents counts") {
  mount_v2("/pods/a:b/job");
  write("/sys/fs/cgroup/pods/a:b/job/cpu.max", "max 100000");
  write("/sys/fs/cgroup/pods/other/cpu.max", "100000 100000");
  write("/sys/fs/cgroup/pods/cpu.max", "600000 100000");
  CHECK(cgroup_cpu_limit(root) == 6);
  write("/sys/fs/cgroup/pods/a:b/job/cpu.max", "800000 100000");
  CHECK(cgroup_cpu_limit(root) == 6);
  write("/sys/fs/cgroup/pods/a:b/cpu.max", "200000 100000");
  CHECK(cgroup_cpu_limit(root) == 2);
}
#endif

TEST_CASE_FIXTURE(MockRoot, "cgroup v1, where a container mounts only its own group") {
  write("/proc/self/mountinfo",
        "31 21 0:27 /docker/c1 /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
        "32 21 0:28 /docker/c1 /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct");
  write("/proc/self/cgroup", "5:cpuset:/elsewhere\n4:cpu,cpuacct:/docker/c1/inner\n0::/");
  const std::string mount = "/sys/fs/cgroup/cpu,cpuacct";
  write(mount + "/cpu.cfs_period_us", "100000");
  write(mount + "/cpu.cfs_quota_us", "-1");
  CHECK(cgroup_cpu_limit(root) == largest_index);
  write(mount + "/cpu.cfs_quota_us", "250000");
  CHECK(cgroup_cpu_limit(root) == 3);
  write(mount + "/inner/cpu.cfs_period_us", "100000");
  write(mount + "/inner/cpu.cfs_quota_us", "50000");
  CHECK(cgroup_cpu_limit(root) == 1);
}

TEST_CASE_FIXTURE(MockRoot, "caches from sysfs") {
  const auto describe = [&](int index, const char* level, const char* type, const char* size) {
    const std::string folder = "/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index);
    write(folder + "/level", level);
    write(folder + "/type", type);
    write(folder + "/size", size);
  };
  describe(0, "1", "Data", "64K");
  describe(1, "1", "Instruction", "32K");
  describe(2, "2", "Unified", "1024K");
  describe(3, "3", "Unified", "");
  const Caches caches = sysfs_caches(root);
  CHECK(caches.l1d == 65536);
  CHECK(caches.l2 == 1 << 20);
  CHECK(caches.l3 == 0);
}

}  // namespace
}  // namespace gemmkit::runtime::os
