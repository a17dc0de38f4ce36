// Reads and writes words like "route=skinny workers=2", with no C library.
#pragma once

#include "core/types.h"

namespace gemmkit {

// A piece of text that need not end with a zero.
struct Token {
  Token(const char* first, const char* last) : begin(first), end(last) {}
  explicit Token(const char* text) : begin(text), end(text) {
    while (*end) ++end;
  }

  bool is_empty() const { return begin == end; }
  bool is(const char* text) const {
    const char* at = begin;
    while (at < end && *text && *at == *text) {
      ++at;
      ++text;
    }
    return at == end && !*text;
  }

  // Removes and returns what comes before the separator, and drops the separator.
  Token take(char separator) {
    const char* const first = begin;
    while (begin < end && *begin != separator) ++begin;
    return {first, begin < end ? begin++ : end};
  }

  // The value of plain decimal digits, or -1.
  Index number() const {
    Index value = is_empty() ? -1 : 0;
    for (const char* digit = begin; digit < end; ++digit)
      if (*digit < '0' || *digit > '9' || __builtin_mul_overflow(value, 10, &value) ||
          __builtin_add_overflow(value, *digit - '0', &value))
        return -1;
    return value;
  }

  // Its place in a list of names, or -1.
  Index position_in(const char* const* names, Index count) const {
    while (--count >= 0 && !is(names[count])) continue;
    return count;
  }

  const char *begin, *end;
};

template <class Item>
const Item* find_named(const Item* items, int count, Token name) {
  for (const Item* item = items; item < items + count; ++item)
    if (name.is(item->name)) return item;
  return nullptr;
}

// Calls visit(name, value) for each word, until it returns false. A word without `=` has no value.
template <class Visit>
bool for_each_pair(Token text, Visit visit) {
  while (!text.is_empty())
    if (Token word = text.take(' '); !word.is_empty())
      if (const Token name = word.take('='); !visit(name, word)) return false;
  return true;
}

// A number in a record. With `words`, it is spelled as the one at that position.
template <class Record>
struct Field {
  const char* name;
  Index Record::* value;
  Index lowest = 0, highest = 999'999'999'999'999'999;  // The planner can add to any value.
  const char* const* words = nullptr;

  // Negative if the field cannot have it.
  Index read(Token text) const {
    const Index number = words ? text.position_in(words, highest + 1) : text.number();
    return lowest <= number && number <= highest ? number : -1;
  }
  void show(const Record& record, auto& visit) const {
    words ? visit(name, words[record.*value]) : visit(name, record.*value);
  }
};

template <class Record, int Count>
constexpr Field<Record> word_field(const char* name, Index Record::* value,
                                   const char* const (&words)[Count], int count = Count) {
  return {name, value, 0, count - 1, words};
}

// The text always ends with a zero. A word that does not fit is left out.
class WordWriter {
 public:
  WordWriter(char* text, Index capacity) : text_(text), capacity_(capacity) { *text = 0; }

  void operator()(const char* name, const char* value) {
    const Token key(name), spelled(value);
    if (length_ + (key.end - key.begin) + (spelled.end - spelled.begin) + 3 > capacity_) return;
    if (length_) append(" ");
    append(name);
    append("=");
    append(value);
    text_[length_] = 0;
  }

  void operator()(const char* name, Index value) {
    char digits[24] = {};
    char* first = digits + sizeof digits - 1;
    for (Index rest = magnitude(value); !*first || rest; rest /= 10)
      *--first = char('0' + rest % 10);
    if (value < 0) *--first = '-';
    (*this)(name, first);
  }

 private:
  void append(const char* part) {
    while (*part) text_[length_++] = *part++;
  }

  char* const text_;
  const Index capacity_;
  Index length_ = 0;
};

}  // namespace gemmkit
