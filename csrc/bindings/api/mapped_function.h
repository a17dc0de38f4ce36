// Lets an exception in gemm_map's function reach gemm_map's caller.
//
// A C function cannot raise. ctypes, cffi, Numba and Cython all hand the exception, Ctrl-C
// included, to sys.unraisablehook instead, and return. So gemmkit takes that hook for the call.
#pragma once

#include "bindings/common/python.h"
#include "composite/row_map.h"
#include "runtime/pool.h"

namespace gemmkit::bindings {

// It has no destructor: see run.h.
class MappedFunction {
 public:
  MappedFunction(RowFunction function, void* context) : function_(function), context_(context) {}

  // These two need the GIL, and return false with an exception set: for `end`, the first that the
  // function raised.
  bool begin();
  bool end();

  // An exception raises `interrupt`, and once that is raised the function is called no more.
  void stop_with(runtime::Interrupt& interrupt) { interrupt_ = &interrupt; }
  bool has_raised() const { return exception_.load() != nullptr; }

  // A RowFunction whose context is a MappedFunction.
  static void call(void* values, int64_t count, int64_t row, int64_t col, void* self);

 private:
  static PyObject* hook(PyObject* replaced, PyObject* report);

  const RowFunction function_;
  void* const context_;
  runtime::Interrupt* interrupt_ = nullptr;
  const PyFrameObject* frame_ = nullptr;  // The one that called gemm_map.
  std::atomic<PyObject*> exception_{nullptr};
};

}  // namespace gemmkit::bindings
