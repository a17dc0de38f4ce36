#include "capi/blas/interface.h"

#include <cstdio>
#include <cstdlib>
#include <string>

#include "capi/blas/xerbla.h"
#include "runtime/text.h"

namespace gemmkit::capi::blas {

void Routine::multiply(const Problem& p, const runtime::RawKey* raw) const {
  if (p.m == 0 || p.n == 0 || ((p.alpha.is_zero() || p.k == 0) && p.beta.is_one())) return;
  const Problem by_rows = order == row_major ? p : p.turned();
  runtime::Call call({.threads = runtime::as_blas});
  Status status = call.multiply(by_rows);
  if (status == Status::out_of_memory) status = multiply_in_reserve(by_rows, runtime::unset);
  if (status != Status::ok) fail(*this);
  if (raw) call.alias(*raw, by_rows);
}

void Routine::refuse(Routine routine, Requirement broken) {
  constexpr size_t fortran_length = 6;
  std::string fortran = runtime::upper_case(routine.name);
  fortran.resize(max(fortran.size(), fortran_length), ' ');
  const bool is_wide = routine.has_wide_integers;
  if (!routine.is_cblas) return report_to_xerbla({fortran.c_str(), broken.position, is_wide});
  // CBLAS has the order first.
  const bool is_row_major = routine.order == row_major;
  const int swapped = is_row_major ? broken.swapped : broken.position;
  const std::string cblas = std::string("cblas_") + routine.name;
  report_to_cblas_xerbla({cblas.c_str(), broken.position + 1}, swapped + 1,
                         {fortran.c_str(), swapped, is_wide}, is_row_major);
}

// BLAS has no way to say so, and returning would pass off the old C as the result.
void Routine::fail(Routine routine) {
  std::fprintf(stderr, "gemmkit: %s%s: %s\n", routine.is_cblas ? "cblas_" : "", routine.name,
               backend() ? "Cannot allocate scratch memory." : isa_error());
  std::abort();
}

}  // namespace gemmkit::capi::blas
