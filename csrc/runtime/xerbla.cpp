#include "runtime/xerbla.h"

#include <cstring>

#if defined(__ELF__)
// Unlike dlsym, a reference also makes the linker export a handler that the executable defines.
extern "C" {
[[gnu::weak, gnu::visibility("default")]] void xerbla_(const char*, const int*, size_t);
[[gnu::weak, gnu::visibility("default")]] void cblas_xerbla(int, const char*, const char*, ...);
}
#endif

namespace gemmkit::runtime {
namespace {

using Xerbla = void (*)(const char*, const int*, size_t);
using CblasXerbla = void (*)(int, const char*, const char*, ...);

#if defined(__ELF__)
Xerbla find_xerbla() { return xerbla_; }
CblasXerbla find_cblas_xerbla() { return cblas_xerbla; }
#else
Xerbla find_xerbla() { return nullptr; }
CblasXerbla find_cblas_xerbla() { return nullptr; }
#endif

}  // namespace

bool call_xerbla(const char* routine, int position) {
  const Xerbla handler = find_xerbla();
  if (handler) handler(routine, &position, std::strlen(routine));
  return handler;
}

bool call_cblas_xerbla(const char* routine, int position) {
  const CblasXerbla handler = find_cblas_xerbla();
  if (handler) handler(position, routine, "");
  return handler;
}

}  // namespace gemmkit::runtime
