// What Linux tells through /proc and /sys. `root` is put before every path: empty, but for tests.
// Where the files are missing, as on other systems, the answers are "unknown".
#pragma once

#include <string>

#include "core/machine.h"

namespace gemmkit::runtime {

// The tightest CPU quota of this process's control group and its parents, in CPUs rounded up, or
// `largest_index` if there is none.
Index cgroup_cpu_limit(const std::string& root);

Caches sysfs_caches(const std::string& root);

}  // namespace gemmkit::runtime
