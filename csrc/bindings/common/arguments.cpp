#include "bindings/common/arguments.h"

namespace gemmkit::bindings {

static PyObject* interned_names[arg::count];

bool add_arguments(PyObject*) {
  for (int name = 0; name < arg::count; ++name)
    if (!(interned_names[name] = PyUnicode_InternFromString(arg::names[name]))) return false;
  return true;
}

arg::Name arg::find(PyObject* keyword) {
  // A keyword that is spelt out in a program is interned.
  for (int name = 0; name < count; ++name)
    if (keyword == interned_names[name]) return static_cast<Name>(name);
  if (!PyUnicode_Check(keyword)) return count;
  for (int name = 0; name < count; ++name)
    if (PyUnicode_Compare(keyword, interned_names[name]) == 0) return static_cast<Name>(name);
  return count;
}

bool Arguments::read_keywords(Vectorcall given, arg::Set allowed) {
  const auto [args, positional, keywords] = given;
  if (positional > 0) allowed &= ~arg::set(arg::a);
  if (positional > 1) allowed &= ~arg::set(arg::b);
  if (positional > 2) allowed &= ~arg::set(arg::c, arg::out);
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(keywords); ++i) {
    const arg::Name name = arg::find(PyTuple_GET_ITEM(keywords, i));
    if (name == arg::count || !(allowed & arg::set(name))) return false;
    put(name == arg::out ? arg::c : name, args[positional + i]);
  }
  return true;
}

bool Arguments::read(PyObject* options) {
  PyObject *keyword, *value;
  for (Py_ssize_t position = 0; PyDict_Next(options, &position, &keyword, &value);) {
    const arg::Name name = arg::find(keyword);
    if (name == arg::count) return false;
    put(name, value);
  }
  return true;
}

}  // namespace gemmkit::bindings
