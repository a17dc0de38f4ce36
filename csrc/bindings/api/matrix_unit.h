// The calls that install() leaves to NumPy where its BLAS runs on a matrix unit that gemmkit cannot
// use. python/gemmkit/_dropin/matrix_unit.py decides whether it does. These rules read only types,
// sizes and strides, so a call always goes the same way and keeps its bits.
#pragma once

#include "bindings/common/python.h"

#include <atomic>

#include "composite/network.h"
#include "linalg/linalg.h"

namespace gemmkit::bindings {

inline std::atomic<bool> numpy_has_matrix_unit;

// Call this first: on other machines, the hooks then pay for one load.
inline bool may_use_numpys_unit() { return numpy_has_matrix_unit.load(std::memory_order_relaxed); }

// Each is false in strict mode.
bool suits_matrix_unit(PyArrayObject* a, PyArrayObject* b, bool transposes_b = false);
bool suits_matrix_unit(const Problem& problem);  // In the loop of np.matmul.
bool suits_matrix_unit(const LinalgProblem& problem);
// For an einsum with `optimize`, whose pairs NumPy hands to its BLAS.
bool suits_matrix_unit(const TensorSum& sum);

}  // namespace gemmkit::bindings
