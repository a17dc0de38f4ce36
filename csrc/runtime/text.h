// The little text handling that the environment and the system's files need. It ignores the locale.
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/types.h"

namespace gemmkit::runtime {

inline std::string_view trim(std::string_view text) {
  constexpr std::string_view space = " \t\r\n";
  const size_t first = text.find_first_not_of(space);
  if (first == text.npos) return {};
  return text.substr(first, text.find_last_not_of(space) + 1 - first);
}

// Never empty: n separators make n + 1 parts.
inline std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end; (end = text.find(separator)) != text.npos; text.remove_prefix(end + 1))
    parts.push_back(text.substr(0, end));
  parts.push_back(text);
  return parts;
}

inline std::string with_case(std::string_view text, char from_a, char to_a) {
  std::string changed(text);
  for (char& c : changed)
    if (c >= from_a && c < from_a + 26) c += to_a - from_a;
  return changed;
}
inline std::string upper_case(std::string_view text) { return with_case(text, 'a', 'A'); }
inline std::string lower_case(std::string_view text) { return with_case(text, 'A', 'a'); }

inline std::string with_single_spaces(std::string_view text) {
  std::string spaced;
  for (const char c : trim(text))
    if (c != ' ' || spaced.back() != ' ') spaced += c;
  return spaced;
}

// Keeps a message on one short line, whatever the text holds.
inline std::string printable(std::string_view text, size_t longest = 60) {
  std::string shown(text.substr(0, longest));
  for (char& c : shown)
    if (c < ' ' || c > '~') c = '?';
  return text.size() > longest ? shown + "..." : shown;
}

// Plain decimal, with any space around it.
inline std::optional<Index> parse_integer(std::string_view text) {
  text = trim(text);
  Index value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

}  // namespace gemmkit::runtime
