#include "bindings/hooks/array_likes.h"

#include <algorithm>

#include "bindings/api/tensors.h"

namespace gemmkit::bindings {
namespace {

Py_ssize_t count_of(Vectorcall given) {
  return given.positional + (given.keywords ? PyTuple_GET_SIZE(given.keywords) : 0);
}

// Takes the reference of `value`, which is null if making it has failed.
bool replace(Vectorcall given, Py_ssize_t place, PyObject* value, PyObject*& converted) {
  if (value && !converted && (converted = PyTuple_New(count_of(given))))
    for (Py_ssize_t i = 0; i < count_of(given); ++i)
      PyTuple_SET_ITEM(converted, i, Py_NewRef(given.args[i]));
  if (value && converted) return PyTuple_SetItem(converted, place, value) == 0;
  Py_XDECREF(value);
  Py_CLEAR(converted);
  return false;
}

bool holds_objects(PyObject* x) { return x && PyArray_Check(x) && PyArray_ISOBJECT(as_array(x)); }

}  // namespace

bool convert_for_dot(PyObject* self, Vectorcall given, PyObject*& converted) {
  const Py_ssize_t count = count_of(given);
  const auto is_operand = [&](Py_ssize_t place) {
    if (place < given.positional) return place < (self ? 1 : 2);
    const arg::Name name = arg::find(PyTuple_GET_ITEM(given.keywords, place - given.positional));
    return name == arg::a || name == arg::b;
  };
  // Objects are left to NumPy, which keeps the items of a list beside them as they are: the 1 of
  // [1, 0.5] stays an int.
  const auto has_objects = [&](PyObject* const* args) {
    return holds_objects(self) || std::any_of(args, args + count, holds_objects);
  };
  for (Py_ssize_t place = 0; place < count; ++place) {
    PyObject* x = given.args[place];
    if (PyArray_Check(x) || !is_operand(place) || PyArray_IsAnyScalar(x)) continue;
    if (has_objects(given.args)) return true;
    if (!replace(given, place, PyArray_FROM_O(x), converted)) return false;
  }
  if (!converted || !has_objects(PySequence_Fast_ITEMS(converted))) return true;
  for (Py_ssize_t place = 0; place < count; ++place) {
    PyObject* x = given.args[place];
    if ((PyList_Check(x) || PyTuple_Check(x)) && !holds_objects(PyTuple_GET_ITEM(converted, place)))
      replace(given, place, Py_NewRef(x), converted);
  }
  return true;
}

bool convert_for_einsum(Vectorcall given, PyObject*& converted) {
  if (given.positional < 3) return true;  // The hook takes no lone operand.
  const bool has_string = has_string_subscripts(given.args);
  for (Py_ssize_t place = has_string; place < given.positional; ++place) {
    PyObject* x = given.args[place];
    const bool is_operand = has_string || (place % 2 == 0 && place + 1 < given.positional);
    if (is_operand ? PyArray_Check(x) : !PyIter_Check(x)) continue;
    if (!replace(given, place, is_operand ? PyArray_FROM_O(x) : PySequence_Tuple(x), converted))
      return false;
  }
  return true;
}

}  // namespace gemmkit::bindings
