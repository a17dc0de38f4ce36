#include <algorithm>

#include "runtime/cpu.h"
#include "runtime/os.h"
#include "runtime/text.h"

namespace gemmkit::runtime::os {
namespace {

enum class Cgroup { v1, v2 };

std::string text_of(const std::string& path) { return read_file(path).value_or(""); }

bool lists_cpu(std::string_view controllers) {
  const auto names = split(controllers, ',');
  return std::find(names.begin(), names.end(), "cpu") != names.end();
}

Index cpus_of_quota(std::string_view quota_text, std::string_view period_text) {
  const Index quota = parse_integer(quota_text).value_or(0);
  const Index period = parse_integer(period_text).value_or(0);
  return quota > 0 && period > 0 ? ceil_div(quota, period) : largest_index;
}

Index limit_of_group(const std::string& folder, Cgroup version) {
  if (version == Cgroup::v1)
    return cpus_of_quota(text_of(folder + "/cpu.cfs_quota_us"),
                         text_of(folder + "/cpu.cfs_period_us"));
  const std::string text = text_of(folder + "/cpu.max");
  const auto words = split(text, ' ');
  return words.size() == 2 ? cpus_of_quota(words[0], words[1]) : largest_index;
}

// Each line of `membership` is "id:controllers:path", with no controllers for version 2.
std::string_view own_group(std::string_view membership, Cgroup version) {
  for (std::string_view line : split(membership, '\n')) {
    const auto fields = split(line, ':');
    if (fields.size() >= 3 && (version == Cgroup::v2 ? fields[1].empty() : lists_cpu(fields[1])))
      return line.substr(fields[0].size() + fields[1].size() + 2);
  }
  return {};
}

// A container often mounts only its own group, `mounted`, while /proc gives the host's full path.
std::string_view below_mount(std::string_view group, std::string_view mounted) {
  if (group.starts_with("/..")) return {};
  if (mounted == "/") return group;
  if (!group.starts_with(std::string(mounted) + '/')) return {};
  return group.substr(mounted.size());
}

}  // namespace

Index cgroup_cpu_limit(const std::string& root) {
  const std::string membership = text_of(root + "/proc/self/cgroup");
  const std::string mounts = text_of(root + "/proc/self/mountinfo");
  Index limit = largest_index;
  for (std::string_view line : split(mounts, '\n')) {
    // "id parent device mounted mount_point options... - type source options"
    const auto fields = split(line, ' ');
    if (fields.size() < 10) continue;
    const std::string_view type = fields[fields.size() - 3];
    if (type != "cgroup2" && !(type == "cgroup" && lists_cpu(fields.back()))) continue;
    const Cgroup version = type == "cgroup2" ? Cgroup::v2 : Cgroup::v1;

    std::string folder = root;
    folder += fields[4];
    for (auto name : split(below_mount(own_group(membership, version), fields[3]), '/')) {
      (folder += '/') += name;
      limit = min(limit, limit_of_group(folder, version));
    }
  }
  return limit;
}

Caches sysfs_caches(const std::string& root) {
  Caches caches;
  for (char index = '0'; index <= '9'; ++index) {
    const std::string folder = root + "/sys/devices/system/cpu/cpu0/cache/index" + index;
    const auto level = parse_integer(text_of(folder + "/level"));
    if (!level) break;
    if (trim(text_of(folder + "/type")) == "Instruction") continue;
    const Index kibibytes = parse_integer(split(text_of(folder + "/size"), 'K')[0]).value_or(0);
    record_cache(caches, *level, saturating_product(max<Index>(kibibytes, 0), 1024));
  }
  return caches;
}

}  // namespace gemmkit::runtime::os
