// Hooks for NumPy's products that are no ufuncs. A built-in function finds its code through its
// PyMethodDef on every call, so changing that reaches every reference to it, however old.
#include "bindings/hooks.h"

#include "bindings/tensors.h"

namespace gemmkit::bindings {
namespace {

using FastFunctionCode = PyObject* (*)(PyObject*, PyObject* const*, Py_ssize_t, PyObject*);

struct Hook {
  PyMethodDef* definition;
  std::atomic<PyCFunction> numpys;  // Kept after restoring, for calls under way.
} hooks[entry_count];
std::atomic<binaryfunc> numpys_operator;
std::atomic<bool> is_operator_hooked;  // A subclass may have copied the slot, and keep it.

// Whether the result stands. NumPy needs less memory for some products, but has not their strict
// bits.
bool is_settled(PyObject* result) {
  if (result == Py_NotImplemented) {
    Py_DECREF(result);
    return false;
  }
  if (result || !PyErr_ExceptionMatches(PyExc_MemoryError) || runtime::current_settings().strict)
    return true;
  PyErr_Clear();
  return false;
}

template <class Ours, class Theirs>
GEMMKIT_INLINE PyObject* dispatch(Entry entry, Ours ours, Theirs theirs) {
  const Stopwatch watch;
  PyObject* result = ours(TensorCall{{.threads = runtime::as_blas}, nullptr, nullptr, true});
  if (is_settled(result)) return watch.count(taken[int(entry)]), result;
  result = theirs();
  if (watch.is_running() && entry != Entry::at) watch.count(escaped[int(entry)]);
  return result;
}

bool read_out(PyObject* value, TensorCall& call) {
  if (value != Py_None) call.out = as_array(value);
  return value == Py_None || PyArray_Check(value);
}

// `self` is the first operand of ndarray.dot.
PyObject* try_dot(Entry entry, PyObject* self, Vectorcall given, TensorCall call) {
  const bool is_method = entry == Entry::array_dot, is_dot = is_method || entry == Entry::dot;
  PyObject* bound[3] = {is_method ? self : nullptr};
  if (given.positional + is_method > 2 + is_dot) return declined();
  for (Py_ssize_t i = 0; i < given.positional; ++i) bound[i + is_method] = given.args[i];
  for (Py_ssize_t i = 0; given.keywords && i < PyTuple_GET_SIZE(given.keywords); ++i) {
    const arg::Name name = arg::find(PyTuple_GET_ITEM(given.keywords, i));
    const int place = name == arg::a ? 0 : name == arg::b ? 1 : 2;
    if (!is_dot || (place == 2 && name != arg::out) || bound[place]) return declined();
    bound[place] = given.args[given.positional + i];
  }
  if (!bound[0] || !bound[1] || (bound[2] && !read_out(bound[2], call))) return declined();
  const auto convert = [](PyObject* x) {
    return PyArray_Check(x) ? Py_NewRef(x) : PyArray_FROM_O(x);
  };
  const auto is_scalar = [](PyObject* x) { return !PyArray_Check(x) && PyArray_IsAnyScalar(x); };
  if (is_scalar(bound[0]) || is_scalar(bound[1])) return declined();
  PyObject *a = convert(bound[0]), *b = a ? convert(bound[1]) : nullptr;
  if (dot_warns && entry != Entry::vdot) call.warns_as = "dot";
  const DotKind kind = is_dot                  ? DotKind::dot
                       : entry == Entry::inner ? DotKind::inner
                                               : DotKind::vdot;
  PyObject* result = b ? run_dot(kind, as_array(a), as_array(b), call) : nullptr;
  Py_XDECREF(a);
  Py_XDECREF(b);
  return result;
}

// False for a keyword that einsum lacks.
bool read_keyword(PyObject* name, PyObject* value, EinsumKeywords& keywords, TensorCall& call) {
  const auto is = [&](const char* word) {
    return PyUnicode_Check(name) && PyUnicode_CompareWithASCIIString(name, word) == 0;
  };
  if (is("out")) return value != Py_None && read_out(value, call);
  PyObject** slot = is("dtype")     ? &keywords.dtype
                    : is("order")   ? &keywords.order
                    : is("casting") ? &keywords.casting
                                    : nullptr;
  if (slot) *slot = value;
  return slot;
}

template <Entry Which>
PyObject* fast_hook(PyObject* self, PyObject* const* args, Py_ssize_t positional, PyObject* names) {
  const auto ours = [&](TensorCall call) {
    if (Which != Entry::einsum) return try_dot(Which, self, {args, positional, names}, call);
    EinsumKeywords keywords;
    for (Py_ssize_t i = 0; names && i < PyTuple_GET_SIZE(names); ++i)
      if (!read_keyword(PyTuple_GET_ITEM(names, i), args[positional + i], keywords, call))
        return declined();
    return run_einsum(args, positional, keywords, call);
  };
  const auto numpys = reinterpret_cast<FastFunctionCode>(as_slot(hooks[int(Which)].numpys.load()));
  return dispatch(Which, ours, [&] { return numpys(self, args, positional, names); });
}

// The same for the calling convention of older NumPys.
PyObject* einsum_hook(PyObject* self, PyObject* args, PyObject* named) {
  const auto ours = [&](TensorCall call) {
    EinsumKeywords keywords;
    PyObject *name, *value;
    for (Py_ssize_t position = 0; named && PyDict_Next(named, &position, &name, &value);)
      if (!read_keyword(name, value, keywords, call)) return declined();
    return run_einsum(PySequence_Fast_ITEMS(args), PyTuple_GET_SIZE(args), keywords, call);
  };
  const auto numpys =
      reinterpret_cast<PyCFunctionWithKeywords>(as_slot(hooks[int(Entry::einsum)].numpys.load()));
  return dispatch(Entry::einsum, ours, [&] { return numpys(self, args, named); });
}

template <Entry Which>
PyObject* positional_hook(PyObject* self, PyObject* const* args, Py_ssize_t count) {
  using Code = PyObject* (*)(PyObject*, PyObject* const*, Py_ssize_t);
  const auto numpys = reinterpret_cast<Code>(as_slot(hooks[int(Which)].numpys.load()));
  return dispatch(
      Which, [&](TensorCall call) { return try_dot(Which, self, {args, count, nullptr}, call); },
      [&] { return numpys(self, args, count); });
}

// `a @ b` without the ufunc's machinery. What it declines reaches the ufunc's loops.
PyObject* operator_hook(PyObject* a, PyObject* b) {
  if (!is_operator_hooked.load(std::memory_order_relaxed) || !PyArray_CheckExact(a) ||
      !PyArray_CheckExact(b) || PyArray_TYPE(as_array(a)) == NPY_BOOL)
    return numpys_operator.load()(a, b);
  const auto ours = [&](const TensorCall& call) {
    PyObject* result = run_plain_matmul(a, b, nullptr, call.options.threads);
    if (result != Py_NotImplemented) return result;
    Py_DECREF(result);
    PyObject* const args[] = {a, b};
    return attempt(Rules::matmul, nullptr, Trust::none, arg::operands, {args, 2, nullptr},
                   call.options.threads);
  };
  return dispatch(Entry::at, ours, [&] { return numpys_operator.load()(a, b); });
}

// Null if there is none for that calling convention.
PyCFunction our_code(Entry entry, int flags) {
  if (flags == (METH_VARARGS | METH_KEYWORDS) && entry == Entry::einsum)
    return as_method(einsum_hook);
  if (flags == METH_FASTCALL && entry == Entry::inner)
    return as_method(positional_hook<Entry::inner>);
  if (flags == METH_FASTCALL && entry == Entry::vdot)
    return as_method(positional_hook<Entry::vdot>);
  static constexpr FastFunctionCode from_dot_on[] = {
      fast_hook<Entry::dot>, fast_hook<Entry::array_dot>, fast_hook<Entry::inner>,
      fast_hook<Entry::vdot>, fast_hook<Entry::einsum>};
  return flags == (METH_FASTCALL | METH_KEYWORDS)
             ? as_method(from_dot_on[int(entry) - int(Entry::dot)])
             : nullptr;
}

}  // namespace

bool replace_function(Entry entry, PyObject* target) {
  if (entry == Entry::at) {
    binaryfunc& slot = PyArray_Type.tp_as_number->nb_matrix_multiply;
    if (target != reinterpret_cast<PyObject*>(&PyArray_Type) || !slot) return false;
    if (!numpys_operator) numpys_operator = slot;
    if (slot == numpys_operator) slot = operator_hook;
    return is_operator_hooked = slot == operator_hook;
  }
  PyMethodDef* definition = PyCFunction_Check(target)
                                ? reinterpret_cast<PyCFunctionObject*>(target)->m_ml
                            : Py_IS_TYPE(target, &PyMethodDescr_Type)
                                ? reinterpret_cast<PyMethodDescrObject*>(target)->d_method
                                : nullptr;
  const PyCFunction ours = definition ? our_code(entry, definition->ml_flags) : nullptr;
  if (!ours) return false;
  Hook& hook = hooks[int(entry)];
  if (definition->ml_meth != ours) hook.definition = definition, hook.numpys = definition->ml_meth;
  definition->ml_meth = ours;
  return true;
}

// Only its own hooks: another library may have put one on top since.
void restore_function(Entry entry) {
  if (entry == Entry::at) {
    binaryfunc& slot = PyArray_Type.tp_as_number->nb_matrix_multiply;
    is_operator_hooked = false;
    if (slot == operator_hook) slot = numpys_operator;
  } else if (const auto& [definition, numpys] = hooks[int(entry)];
             definition && definition->ml_meth == our_code(entry, definition->ml_flags)) {
    definition->ml_meth = numpys;
  }
}

}  // namespace gemmkit::bindings
