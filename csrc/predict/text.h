// Search spaces, choices and Plans as words like "route=skinny workers=2", with no C library.
#pragma once

#include "predict/candidates.h"

namespace gemmkit::predict {

struct Word {
  const char *begin, *end;

  bool is(const char* text) const {
    const char* at = begin;
    while (at < end && *at == *text) ++at, ++text;
    return at == end && !*text;
  }
};

inline Word word(const char* text) {
  const char* end = text;
  while (*end) ++end;
  return {text, end};
}

template <class Item>
const Item* find_named(const Item* items, int count, Word name) {
  for (const Item* item = items; item < items + count; ++item)
    if (name.is(item->name)) return item;
  return nullptr;
}

// Each word fixes a field of PlanOverrides, but "route=" may list several, with commas. False for
// an unknown name, a name given twice or a bad value.
bool read_space(const char* text, Space& space);

// These always end the text with a zero, and leave out the words that do not fit.
void write_choices(const PlanOverrides& forced, char* text, Index capacity);
void write_plan(const Plan& plan, char* text, Index capacity);

}  // namespace gemmkit::predict
