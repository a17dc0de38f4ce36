#include <new>

#include "bindings/common/run.h"

namespace gemmkit::bindings {
namespace {

KeptPlan& kept(PyObject* self) { return *reinterpret_cast<KeptPlan*>(self); }

PyObject* call(PyObject* self, PyObject* const* args, size_t count, PyObject* keywords) {
  constexpr arg::Set replaceable =
      arg::set(arg::c, arg::alpha, arg::beta, arg::bias, arg::residual, arg::scale, arg::workspace);
  const Py_ssize_t positional = PyVectorcall_NARGS(count);
  PyObject* result = attempt(kept(self).rules, &kept(self), Trust::none, replaceable,
                             {args, positional, keywords});
  if (result != Py_NotImplemented) return result;
  Py_DECREF(result);
  PyObject* method = PyObject_GetAttrString(self, "_validate_and_run");
  if (!method) return nullptr;
  result = PyObject_Vectorcall(method, args, positional, keywords);
  Py_DECREF(method);
  return result;
}

PyObject* run_validated(PyObject* self, PyObject* const* args, Py_ssize_t positional,
                        PyObject* keywords) {
  return attempt(kept(self).rules, &kept(self), Trust::validated, arg::all,
                 {args, positional, keywords});
}

Outcome make(KeptPlan& self, PyObject* const* operands) {
  runtime::CallOptions options;
  if (!self.defaults.read(self.options) || !read_call_options(self.defaults, options))
    return Outcome::declined;
  Arguments arguments = self.defaults;
  Product product;
  if (!arguments.read({operands, 3, nullptr}, arg::operands) ||
      !read_product(self.rules, arguments, Trust::validated, product))
    return Outcome::declined;
  if (self.is_mapped) product.visit_with(tuning::idle_map);
  new (&self.key) ProblemKey(product.problem);
  options.workspace = nullptr;  // Another call may be using it.
  options.threads = self.threads = runtime::Call(options).settings().threads;
  return run(options, nullptr,
             [&](runtime::Call& call) { return call.make_plan(product.problem, self.plan); });
}

// KeptPlan(rules, a, b, c, options, is_mapped), for validated arguments. It gives NotImplemented if
// there is no kernel for the types.
PyObject* create(PyTypeObject* type, PyObject* args, PyObject*) {
  unsigned char rules;
  int is_mapped;
  PyObject *operands[3], *options;
  if (!PyArg_ParseTuple(args, "bOOOO!p:Plan", &rules, operands, operands + 1, operands + 2,
                        &PyDict_Type, &options, &is_mapped))
    return nullptr;
  // Before Python 3.12 a subclass does not inherit this flag.
  if (PY_VERSION_HEX < 0x030c0000 && type->tp_call == PyVectorcall_Call)
    type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;

  PyObject* object = type->tp_alloc(type, 0);
  if (!object) return nullptr;
  KeptPlan& self = kept(object);
  new (&self.plan) Plan;
  self.vectorcall = call;
  self.rules = static_cast<Rules>(rules);
  self.is_mapped = is_mapped;
  self.options = PyDict_Copy(options);
  return result_of(self.options ? make(self, operands) : Outcome::failed, object);
}

void destroy(PyObject* self) {
  Py_XDECREF(kept(self).options);
  free_instance(self);
}

}  // namespace

bool add_kept_plan(PyObject* module) {
  static PyMethodDef methods[] = {
      {"_run", as_method(run_validated), METH_FASTCALL | METH_KEYWORDS, nullptr}, {}};
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(KeptPlan, vectorcall), READONLY, nullptr}, {}};
  PyType_Slot slots[] = {{Py_tp_new, as_slot(create)},
                         {Py_tp_dealloc, as_slot(destroy)},
                         {Py_tp_call, as_slot(PyVectorcall_Call)},
                         {Py_tp_methods, methods},
                         {Py_tp_members, members},
                         {}};
  kept_plan_type = add_type(module, "gemmkit._native.KeptPlan", sizeof(KeptPlan),
                            Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_VECTORCALL, slots);
  return kept_plan_type;
}

}  // namespace gemmkit::bindings
