// BLAS's error handlers. They belong to the program or its BLAS: gemmkit defines neither.
#pragma once

namespace gemmkit::runtime {

// False if the process has no such handler, or the system no way to find it.
bool call_xerbla(const char* routine, int position);
bool call_cblas_xerbla(const char* routine, int position);

}  // namespace gemmkit::runtime
