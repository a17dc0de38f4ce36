#include "kernel/real_family.h"
#include "simd/neon.h"

namespace gemmkit::neon {
extern constinit const TileSet float16 = half_tiles<Isa, Float16>();
extern constinit const TileSet bfloat16 = half_tiles<Isa, BFloat16>();
}  // namespace gemmkit::neon
