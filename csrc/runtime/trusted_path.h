// Whether a file is safe to run: the rules of ssh for a key.
#pragma once

#include <string>

namespace gemmkit::runtime {

// Empty if only this user and root can change what `path` leads to, and otherwise the reason.
// Every folder and link on the way counts, so the answer still holds when the path is opened next.
// On Windows, Administrators, SYSTEM and TrustedInstaller stand for root, and of a chain of links
// only the first and its final target count.
std::string why_untrusted(const std::string& path);

}  // namespace gemmkit::runtime
