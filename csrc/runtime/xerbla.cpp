#include "runtime/xerbla.h"

#include <cstring>

#if !defined(_WIN32)
#include <dlfcn.h>
#endif

#if defined(__ELF__)
// Never called. The linker exports a program's own handler only if some library refers to it.
extern "C" [[gnu::weak]] void xerbla_();
extern "C" [[gnu::weak]] void cblas_xerbla();
[[gnu::used]] static void refer_to_handlers() { xerbla_(), cblas_xerbla(); }
#endif

namespace gemmkit::runtime {
namespace {

// At the time of the error, since the handler's library may have been loaded after this one.
template <class Function>
Function* find_function([[maybe_unused]] const char* name) {
#if defined(_WIN32)
  return nullptr;
#else
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
#endif
}

}  // namespace

bool call_xerbla(const char* routine, int position) {
  const auto handler = find_function<void(const char*, const int*, size_t)>("xerbla_");
  if (handler) handler(routine, &position, std::strlen(routine));
  return handler;
}

bool call_cblas_xerbla(const char* routine, int position) {
  const auto handler = find_function<void(int, const char*, const char*, ...)>("cblas_xerbla");
  if (handler) handler(position, routine, "");
  return handler;
}

}  // namespace gemmkit::runtime
