// The functions of gemmkit.linalg, which install() also puts behind those of np.linalg.
#pragma once

#include "bindings/api/tensors.h"
#include "call/linalg.h"

namespace gemmkit::bindings {

enum class LinalgFunction { solve, inv, det, slogdet, cholesky, qr, eigh, eigvalsh, svd, svdvals };
inline constexpr int linalg_function_count = 10;
inline constexpr const char* linalg_function_names[linalg_function_count] = {
    "solve", "inv", "det", "slogdet", "cholesky", "qr", "eigh", "eigvalsh", "svd", "svdvals"};

// What a function's keywords ask for. python/gemmkit/linalg.py has the same numbers.
enum class LinalgVariant {
  plain,     // The lower triangle; QR's "reduced"; an SVD without `full_matrices`.
  upper,     // The upper triangle.
  complete,  // QR's "complete"; an SVD with `full_matrices`.
  r,
  raw,  // QR's, but for the transposition of its first result.
};

// The operation for an A of m x n. `sides` counts the columns of a `solve`'s b.
LinalgShape linalg_shape(LinalgFunction function, LinalgVariant variant, Index m, Index n,
                         Index sides);
// Puts an operation on the upper triangle in terms of the lower one.
void turn_to_lower(LinalgProblem& problem);

// Whether install() runs this on gemmkit.
bool takes_from_numpy(const LinalgProblem& problem);

struct LinalgRequest {
  LinalgFunction function;
  LinalgVariant variant;
  PyObject *a, *b;  // Only `solve` has a b.
  runtime::CallOptions options;
  bool is_hooked = false;
};

// Returns what NumPy's function would, or null with an exception. It gives NotImplemented for all
// but plain, non-empty arrays of one floating-point type and of valid shapes, and for a large eigh
// or svd.
PyObject* run_linalg_request(const LinalgRequest& request, Index& matrices);

}  // namespace gemmkit::bindings
