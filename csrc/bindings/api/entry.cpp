// The callables through which products enter.
#include "bindings/common/array.h"
#include "bindings/common/run.h"

namespace gemmkit::bindings {
namespace {

// Stands in for a Python function: it tries the fast path, and calls the function if that declines.
// A `def` in front of the fast path would double the cost of a small product.
struct FastFunction {
  PyObject ob_base;
  vectorcallfunc vectorcall;
  PyObject* dict;
  PyObject* function;
  Rules rules;
  arg::Set keywords;
};

FastFunction& fast_function(PyObject* self) { return *reinterpret_cast<FastFunction*>(self); }

PyObject* try_fast_path(PyObject* self, PyObject* const* args, Py_ssize_t positional,
                        PyObject* keywords) {
  const FastFunction& entry = fast_function(self);
  return attempt(entry.rules, nullptr, Trust::none, entry.keywords, {args, positional, keywords});
}

PyObject* call(PyObject* self, PyObject* const* args, size_t count, PyObject* keywords) {
  const Py_ssize_t positional = PyVectorcall_NARGS(count);
  if (fast_function(self).rules == Rules::matmul && !keywords &&
      (positional == 2 || positional == 3)) {
    PyObject* result = run_plain_matmul(args[0], args[1], positional == 3 ? args[2] : nullptr);
    if (result != Py_NotImplemented) return result;
    Py_DECREF(result);
  }
  PyObject* result = try_fast_path(self, args, positional, keywords);
  if (result != Py_NotImplemented) return result;
  Py_DECREF(result);
  return PyObject_Vectorcall(fast_function(self).function, args, count, keywords);
}

// FastFunction(function, rules, keywords)
PyObject* create(PyTypeObject* type, PyObject* args, PyObject*) {
  PyObject *function, *keywords;
  unsigned char rules;
  if (!PyArg_ParseTuple(args, "ObO!", &function, &rules, &PyTuple_Type, &keywords)) return nullptr;
  PyObject* self = type->tp_alloc(type, 0);
  if (!self) return nullptr;
  FastFunction& entry = fast_function(self);
  entry.vectorcall = call;
  entry.function = Py_NewRef(function);
  entry.rules = static_cast<Rules>(rules);
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(keywords); ++i)
    entry.keywords |= arg::set(arg::find(PyTuple_GET_ITEM(keywords, i)));
  return self;
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(fast_function(self).dict);
  Py_VISIT(fast_function(self).function);
  return 0;
}

void destroy(PyObject* self) {
  PyObject_GC_UnTrack(self);
  Py_XDECREF(fast_function(self).dict);
  Py_XDECREF(fast_function(self).function);
  free_instance(self);
}

// Like a built-in function it does not bind. Having `__get__` makes help() show it as a routine.
PyObject* get(PyObject* self, PyObject*, PyObject*) { return Py_NewRef(self); }
PyObject* represent(PyObject* self) { return PyObject_Repr(fast_function(self).function); }
PyObject* reduce(PyObject* self, PyObject*) { return PyObject_GetAttrString(self, "__qualname__"); }

// run(rules, a, b, c, **options)
PyObject* run_validated(PyObject*, PyObject* const* args, Py_ssize_t positional,
                        PyObject* keywords) {
  if (positional != 4 || !PyLong_Check(args[0])) return declined();
  const auto rules = static_cast<Rules>(PyLong_AsLong(args[0]));
  return attempt(rules, nullptr, Trust::validated, arg::all, {args + 1, 3, keywords});
}

// run_unchecked(m, n, k, alpha, a, rsa, csa, b, rsb, csb, beta, c, rsc, csc, dtype, options)
PyObject* run_unchecked(PyObject*, PyObject* args) {
  long long m, n, k, strides[3][2];
  unsigned long long addresses[3];
  Py_complex alpha, beta;
  PyArray_Descr* descr;
  PyObject* keywords;
  if (!PyArg_ParseTuple(args, "LLLDKLLKLLDKLLO!O!:gemm", &m, &n, &k, &alpha, &addresses[0],
                        &strides[0][0], &strides[0][1], &addresses[1], &strides[1][0],
                        &strides[1][1], &beta, &addresses[2], &strides[2][0], &strides[2][1],
                        &PyArrayDescr_Type, &descr, &PyDict_Type, &keywords))
    return nullptr;
  Arguments arguments;
  DType type;
  runtime::CallOptions options;
  if (!arguments.read(keywords) || !read_call_options(arguments, options) ||
      !read_type(descr, type) || is_integral(type))
    return declined();
  const auto matrix = [&](int i) {
    return Matrix{reinterpret_cast<Byte*>(addresses[i]), strides[i][0] * size_of(type),
                  strides[i][1] * size_of(type), type};
  };
  const auto scalar = [&](Py_complex x) { return Scalar{x.real, is_complex(type) ? x.imag : 0}; };
  const Problem problem{.m = m,
                        .n = n,
                        .k = k,
                        .a = matrix(0),
                        .b = matrix(1),
                        .c = matrix(2),
                        .alpha = scalar(alpha),
                        .beta = scalar(beta)};
  const auto multiply = [&](runtime::Call& call) { return call.multiply(problem); };
  return result_of(run(options, nullptr, multiply, handlers_for(problem)), Py_NewRef(Py_None));
}

}  // namespace

bool add_entries(PyObject* module) {
  constexpr int fast_call = METH_FASTCALL | METH_KEYWORDS;
  static PyMethodDef functions[] = {{"run", as_method(run_validated), fast_call, nullptr},
                                    {"run_unchecked", run_unchecked, METH_VARARGS, nullptr},
                                    {}};
  static PyMethodDef methods[] = {{"_try_fast_path", as_method(try_fast_path), fast_call, nullptr},
                                  {"__reduce__", reduce, METH_NOARGS, nullptr},
                                  {}};
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(FastFunction, vectorcall), READONLY, nullptr},
      {"__dictoffset__", T_PYSSIZET, offsetof(FastFunction, dict), READONLY, nullptr},
      {}};
  static PyGetSetDef properties[] = {
      {"__dict__", PyObject_GenericGetDict, nullptr, nullptr, nullptr}, {}};
  PyType_Slot slots[] = {{Py_tp_new, as_slot(create)},
                         {Py_tp_dealloc, as_slot(destroy)},
                         {Py_tp_traverse, as_slot(traverse)},
                         {Py_tp_call, as_slot(PyVectorcall_Call)},
                         {Py_tp_descr_get, as_slot(get)},
                         {Py_tp_repr, as_slot(represent)},
                         {Py_tp_methods, methods},
                         {Py_tp_members, members},
                         {Py_tp_getset, properties},
                         {}};
  return PyModule_AddFunctions(module, functions) == 0 &&
         add_type(module, "gemmkit._native.FastFunction", sizeof(FastFunction),
                  Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL, slots);
}

}  // namespace gemmkit::bindings
