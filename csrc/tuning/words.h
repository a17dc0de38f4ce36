// The messages for core/words.h: a bad value throws std::invalid_argument with the cause.
#pragma once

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

// False if the record has no field of that name.
template <class Record, size_t Count>
bool read_field(Record& record, const Field<Record> (&fields)[Count], std::string_view name,
                std::string_view value) {
  const Field<Record>* field = find_named(fields, Count, token_of(name));
  if (!field) return false;
  if ((record.*field->value = field->read(token_of(value))) >= 0) return true;
  const Index last = field->highest;
  if (!field->words)
    refuse_value(
        name,
        "a plain integer from " + std::to_string(field->lowest) + " to " + std::to_string(last),
        value);
  std::string choices = field->words[0];
  for (Index place = 1; place <= last; ++place)
    choices.append(place < last ? ", " : " or ").append(field->words[place]);
  refuse_value(name, choices, value);
}

}  // namespace gemmkit::tuning
