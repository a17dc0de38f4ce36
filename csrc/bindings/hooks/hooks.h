// The entry points of NumPy that install() puts on gemmkit. It holds a lock while it changes them.
#pragma once

#include "bindings/common/python.h"

#include <atomic>

#include "runtime/spin.h"

namespace gemmkit::bindings {

// The ufuncs come first.
enum class Entry {
  matmul,
  matvec,
  vecmat,
  vecdot,
  at,
  dot,
  array_dot,
  inner,
  vdot,
  einsum,
  optimized_einsum,
  linalg  // The first of ten, in the order of LinalgFunction.
};
inline constexpr int ufunc_count = 4, entry_count = 21;
inline constexpr const char* entry_names[entry_count] = {"matmul",
                                                         "matvec",
                                                         "vecmat",
                                                         "vecdot",
                                                         "@",
                                                         "dot",
                                                         "ndarray.dot",
                                                         "inner",
                                                         "vdot",
                                                         "einsum",
                                                         "einsum(optimize)",
                                                         "linalg.solve",
                                                         "linalg.inv",
                                                         "linalg.det",
                                                         "linalg.slogdet",
                                                         "linalg.cholesky",
                                                         "linalg.qr",
                                                         "linalg.eigh",
                                                         "linalg.eigvalsh",
                                                         "linalg.svd",
                                                         "linalg.svdvals"};

// `target` is the ufunc, the function, the method's descriptor or the class. False, with
// nothing changed, if it is not what the hook expects. ufunc_loops.cpp has the first two.
bool replace_loops(Entry entry, PyObject* target);
void restore_loops(Entry entry);
bool replace_function(Entry entry, PyObject* target);
void restore_function(Entry entry);
bool replace_linalg(Entry entry, PyObject* target);  // In linalg/hooks.cpp.
void restore_linalg(Entry entry);

inline void set_vectorcall(PyFunctionObject* function, vectorcallfunc code) {
#if PY_VERSION_HEX >= 0x030c0000
  PyFunction_SetVectorcall(function, code);
#else
  function->vectorcall = code;
#endif
}

inline std::atomic<bool> dot_warns;  // Whether this NumPy's dot reports floating-point errors.

// The calls of one entry point that ran on gemmkit, or that it left to NumPy.
struct Tally {
  std::atomic<long long> calls, nanoseconds;
};
inline Tally taken[entry_count], escaped[entry_count];
inline std::atomic<bool> is_timing;  // Calls that escape are counted only then.

class Stopwatch {
 public:
  void count(Tally& tally, long long calls = 1) const {
    tally.calls.fetch_add(calls, std::memory_order_relaxed);
    if (start_) tally.nanoseconds += runtime::now() - start_;
  }
  bool is_running() const { return start_; }

 private:
  const runtime::Nanoseconds start_ =
      is_timing.load(std::memory_order_relaxed) ? runtime::now() : 0;
};

}  // namespace gemmkit::bindings
