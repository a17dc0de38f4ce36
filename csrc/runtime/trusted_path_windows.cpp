#if !defined(NOMINMAX)  // MinGW's C++ library defines it.
#define NOMINMAX
#endif
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
// These need windows.h first.
#include <aclapi.h>
#include <sddl.h>

#include <memory>
#include <system_error>

#include "runtime/os.h"
#include "runtime/trusted_path.h"

namespace gemmkit::runtime {
namespace {

using Handle = std::unique_ptr<void, decltype(&CloseHandle)>;
using LocalMemory = std::unique_ptr<void, decltype(&LocalFree)>;

constexpr ACCESS_MASK rights_to_take_over =
    GENERIC_ALL | WRITE_DAC | WRITE_OWNER | FILE_DELETE_CHILD;
constexpr ACCESS_MASK rights_to_write = GENERIC_WRITE | FILE_WRITE_DATA | FILE_APPEND_DATA;

constexpr const char* system_accounts[] = {
    "S-1-5-18",                                                        // SYSTEM
    "S-1-5-32-544",                                                    // Administrators
    "S-1-5-80-956008885-3418522649-1831038044-1853292631-2271478464",  // TrustedInstaller
    "S-1-3-0",  // CREATOR OWNER and OWNER RIGHTS stand for the owner, who is checked too.
    "S-1-3-4",
};

bool is_this_user(PSID account) {
  HANDLE token;
  if (!OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token)) return false;
  const Handle closer(token, CloseHandle);
  struct {
    TOKEN_USER head;
    BYTE account[SECURITY_MAX_SID_SIZE];
  } user;
  DWORD bytes;
  return GetTokenInformation(token, TokenUser, &user, sizeof user, &bytes) &&
         EqualSid(account, user.head.User.Sid);
}

bool is_trusted(PSID account) {
  char* text;
  if (!account || !ConvertSidToStringSidA(account, &text)) return false;
  const LocalMemory closer(text, LocalFree);
  for (const std::string_view known : system_accounts)
    if (known == text) return true;
  return is_this_user(account);
}

// Entries that deny are ignored, which can only refuse more.
bool grants_others(ACL* list, ACCESS_MASK rights, bool counts_new_files) {
  if (!list) return true;  // No list means no limits.
  for (DWORD index = 0; index < list->AceCount; ++index) {
    void* found;
    if (!GetAce(list, index, &found)) return true;
    auto& entry = *static_cast<ACCESS_ALLOWED_ACE*>(found);
    const ACE_HEADER& header = entry.Header;
    const bool allows = header.AceType == ACCESS_ALLOWED_ACE_TYPE ||
                        header.AceType == ACCESS_ALLOWED_CALLBACK_ACE_TYPE;
    const bool applies = counts_new_files || !(header.AceFlags & INHERIT_ONLY_ACE);
    if (allows && applies && (entry.Mask & rights) && !is_trusted(&entry.SidStart)) return true;
  }
  return false;
}

Handle open_to_inspect(const std::wstring& path, DWORD flags) {
  const DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
  const HANDLE file =
      CreateFileW(path.c_str(), READ_CONTROL | FILE_READ_ATTRIBUTES, sharing, nullptr,
                  OPEN_EXISTING, flags | FILE_FLAG_BACKUP_SEMANTICS, nullptr);
  return Handle(file == INVALID_HANDLE_VALUE ? nullptr : file, CloseHandle);
}

std::string failure(const std::wstring& path, DWORD error) {
  return os::to_text(path) + ": " + std::system_category().message(int(error));
}

std::string check_one(const std::wstring& path, bool is_root, bool is_last) {
  const Handle file = open_to_inspect(path, FILE_FLAG_OPEN_REPARSE_POINT);
  BY_HANDLE_FILE_INFORMATION status;
  if (!file || !GetFileInformationByHandle(file.get(), &status))
    return failure(path, GetLastError());
  PSID owner;
  ACL* list;
  PSECURITY_DESCRIPTOR security;
  if (const DWORD error = GetSecurityInfo(file.get(), SE_FILE_OBJECT,
                                          OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION,
                                          &owner, nullptr, &list, nullptr, &security))
    return failure(path, error);
  const LocalMemory closer(security, LocalFree);
  if (!is_trusted(owner)) return os::to_text(path) + " belongs to another user";

  // Others may add names to a folder on the way, as they may to C:\, since that replaces nothing.
  ACCESS_MASK rights = rights_to_take_over;
  if (!is_root) rights |= DELETE;
  if (is_last) rights |= rights_to_write;
  // The right to write to a link is the right to point it elsewhere.
  if (status.dwFileAttributes & FILE_ATTRIBUTE_REPARSE_POINT)
    rights |= rights_to_write | FILE_WRITE_ATTRIBUTES;
  return grants_others(list, rights, is_last) ? "other users can write to " + os::to_text(path)
                                              : "";
}

// Checks the root of a full path, and then each name below it.
std::string check_all(std::wstring path) {
  if (!path.ends_with(L'\\')) path += L'\\';
  // The backslashes in \\?\UNC\server\share\, in \\server\share\ or \\?\C:\, and in C:\.
  const int in_root = path.starts_with(LR"(\\?\UNC\)") ? 6 : path.starts_with(LR"(\\)") ? 4 : 1;
  int backslashes = 0;
  for (size_t at = 0; at < path.size(); ++at) {
    if (path[at] != L'\\' || ++backslashes < in_root) continue;
    const bool is_root = backslashes == in_root;
    const std::string reason =
        check_one(path.substr(0, is_root ? at + 1 : at), is_root, at + 1 == path.size());
    if (!reason.empty()) return reason;
  }
  return backslashes < in_root ? failure(path, ERROR_BAD_PATHNAME) : "";
}

}  // namespace

std::string why_untrusted(const std::string& path) {
  constexpr DWORD longest_path = 1 << 15;
  const std::wstring given = os::to_path(path).native();
  std::wstring full(longest_path, 0);
  DWORD length = GetFullPathNameW(given.c_str(), longest_path, full.data(), nullptr);
  if (length == 0 || length >= longest_path) return failure(given, ERROR_BAD_PATHNAME);
  if (std::string reason = check_all(full.substr(0, length)); !reason.empty()) return reason;

  // Links and substituted drives lead to other folders.
  const Handle file = open_to_inspect(given, 0);
  length = file ? GetFinalPathNameByHandleW(file.get(), full.data(), longest_path, 0) : 0;
  if (length == 0 || length >= longest_path) return failure(given, GetLastError());
  return check_all(full.substr(0, length));
}

}  // namespace gemmkit::runtime
