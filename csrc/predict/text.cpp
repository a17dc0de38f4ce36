#include "predict/text.h"

namespace gemmkit::predict {
namespace {

// Takes from `rest` what comes before the separator, and the separator.
Word take(Word& rest, char separator) {
  const char* const begin = rest.begin;
  while (rest.begin < rest.end && *rest.begin != separator) ++rest.begin;
  return {begin, rest.begin < rest.end ? rest.begin++ : rest.end};
}

template <int Count>
Index position_of(Word name, const char* const (&names)[Count]) {
  for (int index = 0; index < Count; ++index)
    if (name.is(names[index])) return index;
  return PlanOverrides::unset;
}

Index number_of(Word digits) {
  constexpr int max_digits = 18;
  if (digits.begin == digits.end || digits.end - digits.begin > max_digits)
    return PlanOverrides::unset;
  Index number = 0;
  for (const char* digit = digits.begin; digit < digits.end; ++digit) {
    if (*digit < '0' || *digit > '9') return PlanOverrides::unset;
    number = 10 * number + (*digit - '0');
  }
  return number;
}

bool read_routes(Word list, uint32_t& routes) {
  routes = 0;
  do {
    const Index route = position_of(take(list, ','), route_names);
    if (route == PlanOverrides::unset) return false;
    routes |= 1u << route;
  } while (list.begin < list.end);
  return true;
}

class Writer {
 public:
  Writer(char* text, Index capacity) : text_(text), capacity_(capacity) { *text = 0; }

  void put(const char* name, const char* value) {
    const Word key = word(name), spelled = word(value);
    if (length_ + (key.end - key.begin) + (spelled.end - spelled.begin) + 3 > capacity_) return;
    if (length_) append(" ");
    append(name), append("="), append(value);
    text_[length_] = 0;
  }

  void put(const char* name, Index value) {
    char digits[24];
    char* first = digits + sizeof digits - 1;
    *first = 0;
    for (Index rest = magnitude(value); !*first || rest; rest /= 10)
      *--first = char('0' + rest % 10);
    if (value < 0) *--first = '-';
    put(name, first);
  }

 private:
  void append(const char* part) {
    while (*part) text_[length_++] = *part++;
  }

  char* const text_;
  const Index capacity_;
  Index length_ = 0;
};

}  // namespace

bool read_space(const char* text, Space& space) {
  bool has_routes = false;
  for (Word rest = word(text); rest.begin < rest.end;) {
    Word value = take(rest, ' ');
    if (value.begin == value.end) continue;
    const OverrideField* field = find_named(
        override_fields, sizeof override_fields / sizeof *override_fields, take(value, '='));
    if (!field) return false;
    if (field->value == &PlanOverrides::route) {
      if (has_routes || !read_routes(value, space.routes)) return false;
      has_routes = true;
      continue;
    }
    Index& fixed = space.fixed.*field->value;
    if (fixed != PlanOverrides::unset) return false;
    fixed =
        field->value == &PlanOverrides::form ? position_of(value, form_names) : number_of(value);
    if (fixed == PlanOverrides::unset) return false;
  }
  return true;
}

void write_choices(const PlanOverrides& forced, char* text, Index capacity) {
  Writer writer(text, capacity);
  for (const OverrideField& field : override_fields) {
    const Index value = forced.*field.value;
    if (value == PlanOverrides::unset) continue;
    if (field.value == &PlanOverrides::route)
      writer.put(field.name, route_names[value]);
    else if (field.value == &PlanOverrides::form)
      writer.put(field.name, form_names[value]);
    else
      writer.put(field.name, value);
  }
}

void write_plan(const Plan& plan, char* text, Index capacity) {
  Writer writer(text, capacity);
  describe(plan, [&](const char* name, auto value) { writer.put(name, value); });
}

}  // namespace gemmkit::predict
