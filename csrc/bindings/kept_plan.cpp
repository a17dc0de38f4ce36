// The storage and the fast path behind gemmkit.Plan.
#include "bindings/plan_dicts.h"
#include "bindings/run.h"
#include "generated/loader.h"

#include <new>

namespace gemmkit::bindings {
namespace {

struct KeptPlan {
  PyObject ob_base;
  vectorcallfunc vectorcall;
  PyObject* options;  // A dict that nobody else has. It keeps `defaults` alive.
  Rules rules;
  Arguments defaults;
  int threads;
  Plan plan;
  ProblemKey key;
};

KeptPlan& kept(PyObject* self) { return *reinterpret_cast<KeptPlan*>(self); }

bool suits(const KeptPlan& self, const Problem& problem) {
  return self.key.matches(problem) &&
         (!self.plan.schedule.symmetric || problem.a.data == problem.b.data);
}

PyObject* attempt(const KeptPlan& self, Trust trust, arg::Set allowed, PyObject* const* args,
                  Py_ssize_t positional, PyObject* keywords) {
  Arguments arguments = self.defaults;
  Product product;
  if (!arguments.read(args, positional, keywords, allowed) ||
      !read_product(self.rules, arguments, trust, product) || !suits(self, product.problem))
    return declined();
  return run_product(self.rules, arguments, product, &self.plan, self.threads);
}

PyObject* call(PyObject* self, PyObject* const* args, size_t count, PyObject* keywords) {
  constexpr arg::Set replaceable =
      arg::set(arg::c, arg::alpha, arg::beta, arg::bias, arg::residual, arg::scale, arg::workspace);
  const Py_ssize_t positional = PyVectorcall_NARGS(count);
  PyObject* result = attempt(kept(self), Trust::none, replaceable, args, positional, keywords);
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
  return attempt(kept(self), Trust::validated, arg::all, args, positional, keywords);
}

Outcome make(KeptPlan& self, PyObject* a, PyObject* b, PyObject* c) {
  runtime::CallOptions options;
  Product product;
  if (!self.defaults.read(self.options) || !read_call_options(self.defaults, options) ||
      !read_validated(self.rules, self.defaults, a, b, c, product))
    return Outcome::declined;
  new (&self.key) ProblemKey(product.problem);
  options.workspace = nullptr;  // Another call may be using it.
  options.threads = self.threads = runtime::Call(options).settings().threads;
  return run(options, Rules::floating,
             [&](runtime::Call& call) { return call.make_plan(product.problem, self.plan); });
}

// KeptPlan(rules, a, b, c, options), for validated arguments. It gives NotImplemented if
// there is no kernel for the types.
PyObject* create(PyTypeObject* type, PyObject* args, PyObject*) {
  unsigned char rules;
  PyObject *a, *b, *c, *options;
  if (!PyArg_ParseTuple(args, "bOOOO!:Plan", &rules, &a, &b, &c, &PyDict_Type, &options))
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
  self.options = PyDict_Copy(options);
  return result_of(self.options ? make(self, a, b, c) : Outcome::failed, object);
}

void destroy(PyObject* self) {
  Py_XDECREF(kept(self).options);
  free_instance(self);
}

PyObject* as_dict(PyObject* self, PyObject*) { return dict_of(kept(self).plan); }

// A dict of the Signature's fields, or a string that says why no kernel can be generated.
PyObject* signature(PyObject* self, PyObject*) {
  Signature signature;
  const char* reason =
      signature_of(kept(self).key.problem(), runtime::machine(), kept(self).plan, signature);
  return reason ? PyUnicode_FromString(reason) : dict_of(signature);
}

// _adopt_kernel(library, name) returns whether that kernel fits the Plan.
PyObject* adopt_kernel(PyObject* self, PyObject* args) {
  const char *path, *name;
  if (!PyArg_ParseTuple(args, "ys", &path, &name)) return nullptr;
  std::string error;
  const GeneratedKernel* kernel = runtime::find_generated(path, name, error);
  if (!kernel) return PyErr_Format(PyExc_ValueError, "Cannot use %s: %s.", path, error.c_str());
  return PyBool_FromLong(
      adopt_generated(kept(self).key.problem(), runtime::machine(), *kernel, kept(self).plan));
}

}  // namespace

bool add_kept_plan(PyObject* module) {
  static PyMethodDef methods[] = {
      {"as_dict", as_dict, METH_NOARGS, "as_dict($self, /)\n--\n\nReturn every field by name."},
      {"_signature", signature, METH_NOARGS, nullptr},
      {"_adopt_kernel", adopt_kernel, METH_VARARGS, nullptr},
      {"_run", as_method(run_validated), METH_FASTCALL | METH_KEYWORDS, nullptr},
      {}};
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(KeptPlan, vectorcall), READONLY, nullptr}, {}};
  PyType_Slot slots[] = {{Py_tp_new, as_slot(create)},
                         {Py_tp_dealloc, as_slot(destroy)},
                         {Py_tp_call, as_slot(PyVectorcall_Call)},
                         {Py_tp_methods, methods},
                         {Py_tp_members, members},
                         {}};
  return add_type(module, "gemmkit._native.KeptPlan", sizeof(KeptPlan),
                  Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_VECTORCALL, slots);
}

}  // namespace gemmkit::bindings
