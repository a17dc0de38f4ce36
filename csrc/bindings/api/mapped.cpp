// gemm_map.
#include "bindings/api/mapped_function.h"
#include "bindings/common/array.h"
#include "bindings/common/run.h"

namespace gemmkit::bindings {
namespace {

// run_mapped(function, context, a, b, c, **options), with two addresses. Python has checked the
// rest.
PyObject* run_mapped(PyObject*, PyObject* const* args, Py_ssize_t positional, PyObject* keywords) {
  Arguments arguments;
  Product product;
  runtime::CallOptions options;
  if (positional != 5 || !arguments.read({args + 2, 3, keywords}, arg::all) ||
      !read_product(Rules::floating, arguments, Trust::validated, product) ||
      !read_call_options(arguments, options))
    return declined();
  const auto function = reinterpret_cast<RowFunction>(PyLong_AsVoidPtr(args[0]));
  void* const context = PyLong_AsVoidPtr(args[1]);
  PyObject* c = PyErr_Occurred() ? nullptr : provide_result(arguments, product);
  if (!c) return nullptr;
  if (PyArray_SIZE(as_plain_array(c)) > 0 && !has_distinct_elements(layout_of(as_plain_array(c)))) {
    Py_DECREF(c);
    return PyErr_Format(PyExc_ValueError, "gemm_map needs a c whose axes are not interleaved.");
  }
  MappedFunction mapped(function, context);
  if (!mapped.begin()) return result_of(Outcome::failed, c);
  const RowMap map(product.problem, MappedFunction::call, &mapped);
  product.visit_with(map);
  const auto multiply = [&](runtime::Call& call) {
    call.begin_long_work();  // However short: a worker's call of the function may need the GIL.
    mapped.stop_with(call.interrupt());
    const Status status = call.multiply(product.problem);
    return mapped.has_raised() ? Status::ok : status;  // `end` reports that.
  };
  const Outcome outcome = run(options, nullptr, multiply, handlers_for(product.problem));
  if (!mapped.end()) return result_of(Outcome::failed, c);
  if (outcome == Outcome::done && product.result_rank == 0 && !arguments[arg::c])
    return PyArray_Return(as_plain_array(c));
  return result_of(outcome, c);
}

// The name of a capsule, and its two addresses.
PyObject* open_capsule(PyObject*, PyObject* capsule) {
  const char* name = PyCapsule_GetName(capsule);
  if (PyErr_Occurred()) return nullptr;
  return Py_BuildValue("zNN", name, PyLong_FromVoidPtr(PyCapsule_GetPointer(capsule, name)),
                       PyLong_FromVoidPtr(PyCapsule_GetContext(capsule)));
}

}  // namespace

bool add_mapped(PyObject* module) {
  static PyMethodDef functions[] = {
      {"run_mapped", as_method(run_mapped), METH_FASTCALL | METH_KEYWORDS, nullptr},
      {"open_capsule", open_capsule, METH_O, nullptr},
      {}};
  return PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace gemmkit::bindings
