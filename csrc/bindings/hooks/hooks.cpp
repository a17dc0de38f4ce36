// Hooks for NumPy's products that are no ufuncs. A built-in function finds its code through its
// PyMethodDef on every call, so changing that reaches every reference to it, however old.
#include "bindings/hooks/hooks.h"

#include "bindings/api/matrix_unit.h"
#include "bindings/api/tensors.h"
#include "bindings/hooks/array_likes.h"

namespace gemmkit::bindings {
namespace {

using FastFunctionCode = PyObject* (*)(PyObject*, PyObject* const*, Py_ssize_t, PyObject*);

struct Hook {
  PyMethodDef* definition;
  std::atomic<PyCFunction> numpys;  // Kept after restoring, for calls under way.
} hooks[int(Entry::linalg)];
std::atomic<binaryfunc> numpys_operator;
std::atomic<bool> is_operator_hooked;  // A subclass may have copied the slot, and keep it.
PyFunctionObject* python_einsum;       // It holds a reference.
std::atomic<vectorcallfunc> numpys_python_einsum;

// False if NumPy should compute the call instead: gemmkit has declined it, or has run out of memory
// outside strict mode. NumPy needs less memory for some products.
bool is_final(PyObject* result) {
  if (result == Py_NotImplemented) {
    Py_DECREF(result);
    return false;
  }
  const bool is_out_of_memory = !result && PyErr_ExceptionMatches(PyExc_MemoryError);
  if (!is_out_of_memory || runtime::current_settings().strict) return true;
  PyErr_Clear();
  return false;
}

template <class Ours, class Theirs>
GEMMKIT_INLINE PyObject* dispatch(Entry entry, Ours ours, Theirs theirs) {
  const Stopwatch watch;
  PyObject* result = ours(TensorCall{{.threads = runtime::as_blas}, nullptr, nullptr, true});
  if (is_final(result)) {
    watch.count(taken[int(entry)]);
    return result;
  }
  result = theirs();
  // What these two decline reaches other hooks.
  const bool has_escaped = entry != Entry::at && entry != Entry::optimized_einsum;
  if (watch.is_running() && has_escaped) watch.count(escaped[int(entry)]);
  return result;
}

bool read_out(PyObject* value, TensorCall& call) {
  if (value != Py_None) call.out = as_array(value);
  return value == Py_None || PyArray_Check(value);
}

// NumPy's loop has finished so few terms before the engine has widened and packed them. The results
// are exact, so strict mode has no say.
GEMMKIT_INLINE bool is_tiny_integer_product(PyArrayObject* a, PyArrayObject* b) {
  constexpr Index max_terms = 512;
  const auto is_exact = [](PyArrayObject* x) { return PyArray_ISBOOL(x) || PyArray_ISINTEGER(x); };
  if (!is_exact(a) || !is_exact(b)) return false;
  // Two integer matrices take a shortcut to the engine, which is faster still.
  if (PyArray_NDIM(a) == 2 && PyArray_NDIM(b) == 2 && !PyArray_ISBOOL(a)) return false;
  return saturating_product(PyArray_SIZE(a), PyArray_SIZE(b)) <= max_terms;
}

// Outside strict mode NumPy keeps short inner products, which it sums sooner. It also keeps a lone
// element, which it takes for a scalar, so that a zero one hides an infinity as it always did.
GEMMKIT_INLINE bool stays_with_numpy(Entry entry, PyArrayObject* a, PyArrayObject* b) {
  if (is_tiny_integer_product(a, b)) return true;
  const auto is_one_element = [](PyArrayObject* x) {
    const int rank = PyArray_NDIM(x);
    return (rank == 1 || rank == 2) && PyArray_DIM(x, 0) == 1 && PyArray_DIM(x, rank - 1) == 1;
  };
  const bool are_vectors = PyArray_NDIM(a) == 1 && PyArray_NDIM(b) == 1;
  const bool is_short =
      (are_vectors || entry == Entry::vdot) &&
      is_short_inner_product(are_vectors ? PyArray_DIM(a, 0) : PyArray_SIZE(a), PyArray_TYPE(a));
  const bool has_scalar = entry != Entry::vdot && (is_one_element(a) || is_one_element(b));
  return (is_short || has_scalar) && !runtime::current_settings().strict;
}

// Whether a call of two plain arrays is NumPy's. These are so brief that reading their arguments in
// full would add a tenth to their time.
GEMMKIT_INLINE bool goes_straight_to_numpy(Entry entry, PyObject* self, Vectorcall given) {
  const bool is_method = entry == Entry::array_dot;
  if (given.keywords || given.positional + is_method != 2) return false;
  PyObject* const first = is_method ? self : given.args[0];
  PyObject* const second = given.args[!is_method];
  if (!PyArray_CheckExact(first) || !PyArray_CheckExact(second)) return false;
  PyArrayObject* const a = as_array(first);
  PyArrayObject* const b = as_array(second);
  const auto is_extended = [](PyArrayObject* x) {
    return NPY_SIZEOF_LONGDOUBLE > 8 && PyArray_TYPE(x) == NPY_LONGDOUBLE;
  };
  return (is_extended(a) || is_extended(b) || stays_with_numpy(entry, a, b)) &&
         !is_timing.load(std::memory_order_relaxed);
}

// The dot family calls NumPy's BLAS for a pair of matrices, but not for stacks.
bool is_for_numpys_unit(Entry entry, PyArrayObject* a, PyArrayObject* b) {
  if (entry == Entry::vdot || PyArray_NDIM(a) != 2 || PyArray_NDIM(b) != 2) return false;
  return suits_matrix_unit(a, b, /*transposes_b=*/entry == Entry::inner);
}

// `self` is the first operand of ndarray.dot.
PyObject* try_dot(Entry entry, PyObject* self, Vectorcall given, TensorCall call) {
  const bool is_method = entry == Entry::array_dot;
  const bool is_dot = is_method || entry == Entry::dot;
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
  if (!PyArray_Check(bound[0]) || !PyArray_Check(bound[1])) return declined();
  PyArrayObject* const a = as_array(bound[0]);
  PyArrayObject* const b = as_array(bound[1]);
  if (stays_with_numpy(entry, a, b)) return declined();
  if (may_use_numpys_unit() && is_for_numpys_unit(entry, a, b)) return declined();
  if (dot_warns && entry != Entry::vdot) call.warns_as = "dot";
  const DotKind kind = is_dot                  ? DotKind::dot
                       : entry == Entry::inner ? DotKind::inner
                                               : DotKind::vdot;
  return run_dot(kind, a, b, call);
}

// False for a keyword that NumPy's loop lacks.
bool read_keyword(PyObject* name, PyObject* value, EinsumKeywords& keywords, TensorCall& call) {
  if (is_word(name, "out")) return value != Py_None && read_out(value, call);
  PyObject** slot = is_word(name, "dtype")     ? &keywords.dtype
                    : is_word(name, "order")   ? &keywords.order
                    : is_word(name, "casting") ? &keywords.casting
                                               : nullptr;
  if (slot) *slot = value;
  return slot;
}

PyObject* try_einsum(Entry entry, Vectorcall given, TensorCall call) {
  const bool is_optimized = entry == Entry::optimized_einsum;
  EinsumKeywords keywords;
  for (Py_ssize_t i = 0; given.keywords && i < PyTuple_GET_SIZE(given.keywords); ++i) {
    PyObject* const name = PyTuple_GET_ITEM(given.keywords, i);
    PyObject* const value = given.args[given.positional + i];
    if (is_optimized && value == Py_None && is_word(name, "out")) continue;
    if (is_optimized && is_word(name, "optimize"))
      keywords.optimize = value;
    else if (!read_keyword(name, value, keywords, call))
      return declined();
  }
  if (is_optimized && call.out && !as_plain_array(as_object(call.out))) return declined();
  // NumPy would multiply the pairs by dot or, since a version in which that warns too, by matmul.
  if (is_optimized && dot_warns) call.warns_as = "matmul";
  return run_einsum(given.args, given.positional, keywords, call);
}

// Runs a function of the dot family or einsum, or else theirs(args). Both get the same arrays.
template <Entry Which, class Theirs>
GEMMKIT_INLINE PyObject* convert_and_dispatch(PyObject* self, Vectorcall given, Theirs theirs) {
  constexpr bool is_einsum = Which == Entry::einsum || Which == Entry::optimized_einsum;
  if (!is_einsum && goes_straight_to_numpy(Which, self, given)) return theirs(given.args);
  PyObject* converted = nullptr;
  if (!(is_einsum ? convert_for_einsum(given, converted)
                  : convert_for_dot(Which == Entry::array_dot ? self : nullptr, given, converted)))
    return nullptr;
  if (converted) given.args = PySequence_Fast_ITEMS(converted);
  const auto ours = [&](const TensorCall& call) {
    return is_einsum ? try_einsum(Which, given, call) : try_dot(Which, self, given, call);
  };
  PyObject* result = dispatch(Which, ours, [&] { return theirs(given.args); });
  Py_XDECREF(converted);
  return result;
}

template <Entry Which>
PyObject* fast_hook(PyObject* self, PyObject* const* args, Py_ssize_t positional, PyObject* names) {
  const auto numpys = reinterpret_cast<FastFunctionCode>(as_slot(hooks[int(Which)].numpys.load()));
  return convert_and_dispatch<Which>(self, {args, positional, names}, [&](PyObject* const* arrays) {
    return numpys(self, arrays, positional, names);
  });
}

// The same for the calling convention of older NumPys.
PyObject* einsum_hook(PyObject* self, PyObject* args, PyObject* named) {
  PyObject* converted = nullptr;
  if (!convert_for_einsum({PySequence_Fast_ITEMS(args), PyTuple_GET_SIZE(args), nullptr},
                          converted))
    return nullptr;
  if (converted) args = converted;
  const auto ours = [&](TensorCall call) {
    EinsumKeywords keywords;
    PyObject *name, *value;
    for (Py_ssize_t position = 0; named && PyDict_Next(named, &position, &name, &value);)
      if (!read_keyword(name, value, keywords, call)) return declined();
    return run_einsum(PySequence_Fast_ITEMS(args), PyTuple_GET_SIZE(args), keywords, call);
  };
  const auto numpys =
      reinterpret_cast<PyCFunctionWithKeywords>(as_slot(hooks[int(Entry::einsum)].numpys.load()));
  PyObject* result = dispatch(Entry::einsum, ours, [&] { return numpys(self, args, named); });
  Py_XDECREF(converted);
  return result;
}

// np.einsum is a Python function. With `optimize` it would choose an order by the size of the
// batch, and copy each pair of operands. Without, it only calls the built-in, which has a hook of
// its own.
PyObject* optimized_einsum_hook(PyObject* function, PyObject* const* args, size_t count,
                                PyObject* names) {
  const Py_ssize_t positional = PyVectorcall_NARGS(count);
  const auto theirs = [&](PyObject* const* arrays) {
    return numpys_python_einsum.load()(function, arrays, positional, names);
  };
  for (Py_ssize_t i = 0; names && i < PyTuple_GET_SIZE(names); ++i)
    if (args[positional + i] != Py_False && is_word(PyTuple_GET_ITEM(names, i), "optimize"))
      return convert_and_dispatch<Entry::optimized_einsum>(nullptr, {args, positional, names},
                                                           theirs);
  return theirs(args);
}

template <Entry Which>
PyObject* positional_hook(PyObject* self, PyObject* const* args, Py_ssize_t count) {
  using Code = PyObject* (*)(PyObject*, PyObject* const*, Py_ssize_t);
  const auto numpys = reinterpret_cast<Code>(as_slot(hooks[int(Which)].numpys.load()));
  return convert_and_dispatch<Which>(self, {args, count, nullptr}, [&](PyObject* const* arrays) {
    return numpys(self, arrays, count);
  });
}

// Whether `a @ b` is a thin product of integers that NumPy's plain loop sums sooner.
[[gnu::noinline]] bool is_thin_integer_product(PyObject* a, PyObject* b) {
  Arguments arguments;
  arguments.put(arg::a, a);
  arguments.put(arg::b, b);
  Product product;
  return read_product(Rules::matmul, arguments, Trust::none, product) &&
         is_quicker_in_numpy(product.problem, false);
}

// Whether `a @ b` should go through np.matmul, whose loop then decides who computes it.
GEMMKIT_INLINE bool goes_through_ufunc(PyArrayObject* a, PyArrayObject* b) {
  constexpr Index few_elements = 128;  // With these, skipping the ufunc saves more than any loop.
  if (PyArray_ISBOOL(a)) return true;
  if (PyArray_ISINTEGER(a) && PyArray_ISINTEGER(b))
    return PyArray_SIZE(a) > few_elements - PyArray_SIZE(b) &&
           is_thin_integer_product(as_object(a), as_object(b));
  return may_use_numpys_unit() && suits_matrix_unit(a, b);
}

// `a @ b` without the ufunc's machinery. What it declines reaches the ufunc's loops.
PyObject* operator_hook(PyObject* a, PyObject* b) {
  if (!is_operator_hooked.load(std::memory_order_relaxed) || !PyArray_CheckExact(a) ||
      !PyArray_CheckExact(b) || goes_through_ufunc(as_array(a), as_array(b)))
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

// Null unless it is a built-in function or a method's descriptor.
PyMethodDef* definition_of(PyObject* target) {
  if (PyCFunction_Check(target)) return reinterpret_cast<PyCFunctionObject*>(target)->m_ml;
  if (!Py_IS_TYPE(target, &PyMethodDescr_Type)) return nullptr;
  return reinterpret_cast<PyMethodDescrObject*>(target)->d_method;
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
    is_operator_hooked = slot == operator_hook;
    return is_operator_hooked;
  }
  if (entry == Entry::optimized_einsum) {
    if (!PyFunction_Check(target)) return false;
    Py_XDECREF(
        std::exchange(python_einsum, reinterpret_cast<PyFunctionObject*>(Py_NewRef(target))));
    if (python_einsum->vectorcall != optimized_einsum_hook)
      numpys_python_einsum = python_einsum->vectorcall;
    set_vectorcall(python_einsum, optimized_einsum_hook);
    return true;
  }
  PyMethodDef* const definition = definition_of(target);
  const PyCFunction ours = definition ? our_code(entry, definition->ml_flags) : nullptr;
  if (!ours) return false;
  Hook& hook = hooks[int(entry)];
  if (definition->ml_meth != ours) {
    hook.definition = definition;
    hook.numpys = definition->ml_meth;
  }
  definition->ml_meth = ours;
  return true;
}

// Only its own hooks: another library may have put one on top since.
void restore_function(Entry entry) {
  if (entry == Entry::at) {
    binaryfunc& slot = PyArray_Type.tp_as_number->nb_matrix_multiply;
    is_operator_hooked = false;
    if (slot == operator_hook) slot = numpys_operator;
  } else if (entry == Entry::optimized_einsum) {
    if (python_einsum && python_einsum->vectorcall == optimized_einsum_hook)
      set_vectorcall(python_einsum, numpys_python_einsum);
  } else if (const auto& [definition, numpys] = hooks[int(entry)];
             definition && definition->ml_meth == our_code(entry, definition->ml_flags)) {
    definition->ml_meth = numpys;
  }
}

}  // namespace gemmkit::bindings
