// The messages for core/words.h: a bad value throws std::invalid_argument with the cause.
#pragma once

#include <span>
#include <stdexcept>

#include "core/words.h"
#include "runtime/text.h"

namespace gemmkit::tuning {

inline Token token_of(std::string_view text) { return {text.data(), text.data() + text.size()}; }
inline std::string_view view_of(Token token) { return {token.begin, token.end}; }

inline std::string in_quotes(std::string_view text) {
  return '\'' + runtime::printable(text) + '\'';
}

[[noreturn]] inline void refuse_value(std::string_view name, const std::string& expected,
                                      std::string_view value) {
  throw std::invalid_argument(std::string(name) + " must be " + expected + ", not " +
                              in_quotes(value));
}

// `lowest` is not negative.
inline Index read_number(std::string_view name, std::string_view value, Index lowest,
                         Index highest) {
  const Index number = token_of(value).number();
  if (lowest <= number && number <= highest) return number;
  refuse_value(name,
               "a plain integer from " + std::to_string(lowest) + " to " + std::to_string(highest),
               value);
}

// The position of the value among the words.
inline Index read_word(std::string_view name, std::string_view value,
                       std::span<const char* const> words) {
  const Index found = token_of(value).position_in(words.data(), std::ssize(words));
  if (found >= 0) return found;
  std::string choices;
  for (size_t place = 0; place < words.size(); ++place)
    choices.append(place == 0 ? "" : place + 1 < words.size() ? ", " : " or ").append(words[place]);
  refuse_value(name, choices, value);
}

}  // namespace gemmkit::tuning
