#include "capi/blas/integers.h"

#if defined(__ELF__) && __SIZEOF_POINTER__ == 8
#include <dlfcn.h>

#include <bit>

namespace gemmkit::capi::blas {
namespace {

// Asks a BLAS's dasum for the sum of one element, with a count that is 1 at only one width.
bool takes_wide_integers(void* dasum, bool is_cblas) {
  const double one = 1;
  const int64_t step = 1, negative_unless_narrow = 1 - (int64_t{1} << 32);
  const auto fortran =
      reinterpret_cast<double (*)(const int64_t*, const double*, const int64_t*)>(dasum);
  const auto cblas = reinterpret_cast<double (*)(int64_t, const double*, int64_t)>(dasum);
  if constexpr (std::endian::native == std::endian::big)  // There a narrow Fortran BLAS reads 0.
    if (!is_cblas) return fortran(&step, &one, &step) == 1;
  return (is_cblas ? cblas(negative_unless_narrow, &one, step)
                   : fortran(&negative_unless_narrow, &one, &step)) == 0;
}

// Whether this library is preloaded or linked first, and not just opened by someone who calls it.
bool is_in_front() {
  Dl_info own, first;
  return dladdr(&call_sites, &own) && dladdr(dlsym(RTLD_DEFAULT, "dgemm_"), &first) &&
         own.dli_fbase == first.dli_fbase;
}

// One process may hold both kinds, as Python does with two extensions. So the BLAS of the calling
// library comes before that of the process. Without either, the integers are gemmkit's own 32 bits.
bool is_linked_with_wide_blas(const void* site, bool is_cblas) {
  const char* const name = is_cblas ? "cblas_dasum" : "dasum_";
  Dl_info info;
  void* const caller =
      dladdr(site, &info) ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  void* dasum = caller ? dlsym(caller, name) : nullptr;
  if (!dasum && is_in_front()) dasum = dlsym(RTLD_DEFAULT, name);
  const bool is_wide = dasum && takes_wide_integers(dasum, is_cblas);
  // A wide caller stays loaded, so that a narrow one can never come to lie at its addresses.
  if (caller && !is_wide) dlclose(caller);
  dlerror();  // A failed look-up is none of the program's errors.
  return is_wide;
}

}  // namespace

bool CallSites::find_or_add(const void* site, bool is_cblas) {
  constexpr uint64_t max_probes = 16;
  const uint64_t key = key_of(site, is_cblas);
  std::atomic<uint64_t>* slot = nullptr;
  for (uint64_t probe = 0; probe < max_probes; ++probe) {
    slot = &entries_[(slot_of(key) + probe) % (1 << slot_bits)];
    const uint64_t entry = slot->load(std::memory_order_relaxed);
    if (entry / 2 == key / 2) return entry % 2;
    if (entry == 0) break;
  }
  const bool is_wide = is_linked_with_wide_blas(site, is_cblas);
  slot->store(key + is_wide, std::memory_order_relaxed);  // An entry that it displaces comes back.
  return is_wide;
}

}  // namespace gemmkit::capi::blas
#endif
