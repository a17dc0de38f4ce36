#include "capi/blas/xerbla.h"

#include <bit>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <utility>

#if !defined(_WIN32)
#include <dlfcn.h>
#endif

#if defined(__ELF__)
// Never called. The linker exports a program's own symbol only if some library refers to it. The
// flag poses as a function, since the loader would bind a variable at once.
extern "C" [[gnu::weak]] void xerbla_();
extern "C" [[gnu::weak]] void cblas_xerbla();
extern "C" [[gnu::weak]] void RowMajorStrg();
[[gnu::used]] static void refer_to_handlers() {
  xerbla_();
  cblas_xerbla();
  RowMajorStrg();
}
#endif

namespace gemmkit::capi {
namespace {

#if defined(_WIN32)
void* find(const char*) { return nullptr; }
bool shares_library(void*, const char*) { return false; }
#else
// At the time of the error, since the handler's library may have been loaded after this one.
void* find(const char* name) { return dlsym(RTLD_DEFAULT, name); }

// Whether the library that holds `function` also defines `name`.
bool shares_library(void* function, const char* name) {
  Dl_info own, other;
  void* library = dladdr(function, &own) ? dlopen(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  if (!library) return false;
  const bool shares = dladdr(dlsym(library, name), &other) && other.dli_fbase == own.dli_fbase;
  dlclose(library);
  return shares;
}
#endif

bool comes_with_blas(void* handler) {
  return shares_library(handler, "daxpy_") || shares_library(handler, "cblas_daxpy");
}

void print(BadArgument bad) {
  std::fprintf(stderr, "gemmkit: argument %d of %.*s is invalid.\n", bad.position,
               static_cast<int>(std::strcspn(bad.routine, " ")), bad.routine);
}

}  // namespace

void report_to_xerbla(BadArgument bad) {
  const auto handler =
      reinterpret_cast<void (*)(const char*, const void*, size_t)>(find("xerbla_"));
  if (!handler) return print(bad);
  const int64_t wide = bad.position;
  // With the low half first, the wide number serves either kind of handler.
  const bool passes_wide = bad.is_wide || std::endian::native == std::endian::little;
  const void* const position = passes_wide ? static_cast<const void*>(&wide) : &bad.position;
  handler(bad.routine, position, std::strlen(bad.routine));
}

void report_to_cblas_xerbla(BadArgument as_called, int swapped, BadArgument fortran,
                            bool row_major) {
  void *const handler = find("cblas_xerbla"), *const xerbla = find("xerbla_");
  // A BLAS's own cblas_?gemm goes to xerbla_, which a program replaces in order to go on.
  if (comes_with_blas(handler) && xerbla && !comes_with_blas(xerbla))
    return report_to_xerbla(fortran);
  // OpenBLAS and BLIS print and go on. They also export a cblas_xerbla that would end the program.
  if (!handler || (shares_library(handler, "daxpy_") && !shares_library(handler, "RowMajorStrg")))
    return print(as_called);

  const auto call = reinterpret_cast<void (*)(intptr_t, const char*, const char*, ...)>(handler);
  int* const is_row_major = static_cast<int*>(find("RowMajorStrg"));
  if (!is_row_major) return call(as_called.position, as_called.routine, "");
  // netlib's handlers take the swapped position, and swap it back if this flag is set.
  const int before = std::exchange(*is_row_major, row_major);
  call(swapped, as_called.routine, "");
  *is_row_major = before;
}

}  // namespace gemmkit::capi
