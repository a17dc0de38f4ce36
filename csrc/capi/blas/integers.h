// The width of a caller's integers.
//
// Some BLAS libraries with 64-bit integers (ILP64), such as Debian's libblas64, keep the plain
// names, so their callers land here when gemmkit is put in front. Nothing in a call tells the
// width, but the BLAS that the calling code is linked with does.
#pragma once

#include <atomic>

#include "core/types.h"

namespace gemmkit::capi::blas {

#if defined(__ELF__) && __SIZEOF_POINTER__ == 8

// An integer that is passed by value. One of 32 bits takes a whole register or stack slot too.
using Integer = int64_t;

// What is known of the places that have called. Each entry is a key, plus 1 for 64-bit integers.
class CallSites {
 public:
  GEMMKIT_INLINE bool has_wide_integers(const void* site, bool is_cblas) {
    const uint64_t key = key_of(site, is_cblas);
    const uint64_t entry = entries_[slot_of(key)].load(std::memory_order_relaxed);
    return entry != key && (entry == key + 1 || find_or_add(site, is_cblas));
  }

 private:
  static constexpr int slot_bits = 12;

  static uint64_t key_of(const void* site, bool is_cblas) {
    return reinterpret_cast<uint64_t>(site) * 4 + is_cblas * 2;
  }
  static uint64_t slot_of(uint64_t key) { return key * 0x9e3779b97f4a7c15 >> (64 - slot_bits); }
  bool find_or_add(const void* site, bool is_cblas);

  std::atomic<uint64_t> entries_[1 << slot_bits]{};
};
inline constinit CallSites call_sites;

// It must be inlined into the exported function, whose return address it reads.
GEMMKIT_INLINE bool caller_has_wide_integers(bool is_cblas) {
  return call_sites.has_wide_integers(__builtin_return_address(0), is_cblas);
}

#else

// Elsewhere a call is bound to one library by its name, or no ILP64 BLAS exists.
using Integer = int;
inline bool caller_has_wide_integers(bool) { return false; }

#endif

}  // namespace gemmkit::capi::blas
