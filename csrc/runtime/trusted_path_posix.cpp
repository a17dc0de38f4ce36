#include "runtime/trusted_path.h"

#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>
#if defined(__linux__)
#include <sys/xattr.h>
#endif

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <vector>

namespace gemmkit::runtime {
namespace {

// Many systems give each user a group of the same name, and a umask that lets it write. Root's
// group is never private: containers put other users into it.
bool is_own_group(gid_t id) {
  std::vector<char> user_text(1 << 14), group_text(1 << 14);
  passwd user, *found_user = nullptr;
  group members, *found_group = nullptr;
  getpwuid_r(geteuid(), &user, user_text.data(), user_text.size(), &found_user);
  getgrgid_r(id, &members, group_text.data(), group_text.size(), &found_group);
  if (id == 0 || !found_user || !found_group || user.pw_gid != id) return false;
  for (char** member = members.gr_mem; *member; ++member)
    if (std::strcmp(*member, user.pw_name) != 0) return false;
  return std::strcmp(members.gr_name, user.pw_name) == 0;
}

// With one, the group's bits stand for every user that it names.
bool has_access_list([[maybe_unused]] const std::filesystem::path& path) {
#if defined(__linux__)
  return getxattr(path.c_str(), "system.posix_acl_access", nullptr, 0) > 0;
#else
  return false;
#endif
}

bool others_may_write(const std::filesystem::path& path, const struct stat& status) {
  if (status.st_mode & S_IWOTH) return true;
  return (status.st_mode & S_IWGRP) && (!is_own_group(status.st_gid) || has_access_list(path));
}

// Follows a path as the system does, from the root down. So each name is looked up in a folder that
// has passed already, where nobody else can replace it.
class PathWalk {
 public:
  std::string follow(const std::filesystem::path& path) {
    for (const std::filesystem::path& name : path) {
      if (name.empty() || name == ".") continue;
      if (std::string reason = enter(name == ".." ? at_.parent_path() : at_ / name);
          !reason.empty())
        return reason;
    }
    return "";
  }

 private:
  static constexpr int max_links = 40;

  std::string enter(const std::filesystem::path& next) {
    const std::string& name = next.native();
    struct stat status;
    if (lstat(name.c_str(), &status) != 0) return name + ": " + std::strerror(errno);
    if (name == "/") system_owner_ = status.st_uid;
    if (status.st_uid != geteuid() && status.st_uid != 0 && status.st_uid != system_owner_)
      return name + " belongs to another user";
    // Anyone may add a name to such a folder, also for a file of somebody else's.
    if (is_public_ && !S_ISDIR(status.st_mode) && status.st_nlink > 1)
      return name + " is a hard link in a folder that other users can write to";

    if (S_ISLNK(status.st_mode)) {
      std::error_code error;
      const std::filesystem::path target = std::filesystem::read_symlink(next, error);
      if (error || ++links_ > max_links) return name + " is a link that cannot be followed";
      return follow(target);
    }
    // In a sticky folder, such as /tmp, only a file's owner can replace it.
    is_public_ = others_may_write(next, status);
    if (is_public_ && !(S_ISDIR(status.st_mode) && (status.st_mode & S_ISVTX)))
      return "other users can write to " + name;
    at_ = next;
    return "";
  }

  std::filesystem::path at_;  // It has no links.
  bool is_public_ = false;    // Whether others may add to it.
  uid_t system_owner_ = 0;    // In a user namespace, root's files show another number.
  int links_ = 0;
};

}  // namespace

std::string why_untrusted(const std::string& path) {
  std::error_code error;
  const std::filesystem::path absolute = std::filesystem::absolute(path, error);
  return error ? path + ": " + error.message() : PathWalk().follow(absolute);
}

}  // namespace gemmkit::runtime
