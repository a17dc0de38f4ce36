// The arguments of every product, under one table of names.
#pragma once

#include "bindings/common/python.h"

#include "core/type_rules.h"

namespace gemmkit::bindings {

namespace arg {
// clang-format off
enum Name {
  // To these, None means "not given".
  c, out, bias, activation, residual, threads, strict, workspace, slope, low, high, dtype,
  first_not_nullable,
  alpha = first_not_nullable, beta, conj_a, conj_b, bias_axis,
  scale, scale_axis, zero_point, a_zero_point, b_zero_point, a, b,
  count,
};
inline constexpr const char* names[count] = {
  "c", "out", "bias", "activation", "residual", "threads", "strict", "workspace", "slope", "low",
  "high", "dtype", "alpha", "beta", "conj_a", "conj_b", "bias_axis",
  "scale", "scale_axis", "zero_point", "a_zero_point", "b_zero_point", "a", "b",
};
// clang-format on

using Set = uint32_t;
template <class... Names>
constexpr Set set(Names... members) {
  return ((Set{1} << members) | ...);
}
inline constexpr Set all = ~Set{0};
inline constexpr Set operands = set(a, b, c);
inline constexpr Set call_options = set(threads, strict, workspace);

// The options that mean something under these rules.
constexpr Set options_of(Rules rules) {
  if (rules == Rules::matmul) return call_options;
  if (rules == Rules::int8) return call_options | set(alpha, beta);
  const Set fused = call_options | set(bias, bias_axis);
  if (rules == Rules::requant)
    return fused | set(scale, scale_axis, zero_point, a_zero_point, b_zero_point, dtype);
  return fused | set(alpha, beta, conj_a, conj_b, activation, slope, low, high, residual);
}

// The Name that a string spells, or `count`.
Name find(PyObject* keyword);
}  // namespace arg

struct Vectorcall {
  PyObject* const* args;
  Py_ssize_t positional;
  PyObject* keywords;
};

// Borrowed references.
class Arguments {
 public:
  // Null if it was not given.
  PyObject* operator[](arg::Name name) const {
    return has_any(arg::set(name)) ? values_[name] : nullptr;
  }
  bool has_any(arg::Set names) const { return given_ & names; }

  void put(arg::Name name, PyObject* value) {
    values_[name] = value;
    given_ |= arg::set(name);
    if (value == Py_None && name < arg::first_not_nullable) given_ &= ~arg::set(name);
  }

  // Takes a vectorcall's (a, b, c) and keywords. False, with no exception, for a keyword outside
  // `allowed` or arguments that do not bind.
  bool read(Vectorcall given, arg::Set allowed) {
    if (given.positional > 3) return false;
    if (given.positional > 0) put(arg::a, given.args[0]);
    if (given.positional > 1) put(arg::b, given.args[1]);
    if (given.positional > 2) put(arg::c, given.args[2]);
    if (given.keywords && !read_keywords(given, allowed)) return false;
    return has_any(arg::set(arg::a)) && has_any(arg::set(arg::b));
  }

  // Takes the items of a dict. False if one is not an argument.
  bool read(PyObject* options);

 private:
  bool read_keywords(Vectorcall given, arg::Set allowed);

  arg::Set given_ = 0;
  PyObject* values_[arg::count];
};

}  // namespace gemmkit::bindings
