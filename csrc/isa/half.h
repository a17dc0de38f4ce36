#include "kernel/real_family.h"

namespace gemmkit::GEMMKIT_BACKEND {
extern constinit const TileSet float16 = real_tiles<Simd<Vocabulary, float>, Float16>();
extern constinit const TileSet bfloat16 = real_tiles<Simd<Vocabulary, float>, BFloat16>();
}  // namespace gemmkit::GEMMKIT_BACKEND
