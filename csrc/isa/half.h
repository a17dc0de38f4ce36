#include "kernel/real_family.h"

namespace gemmkit::GEMMKIT_BACKEND {
using Floats = Simd<Vocabulary, float>;
extern constinit const TileSet half[] = {real_tiles<Floats, Float16>(),
                                         real_tiles<Floats, BFloat16>()};
extern constinit const TileSet half_transposing[] = {half_transposing_tiles<Floats, Float16>(),
                                                     half_transposing_tiles<Floats, BFloat16>()};
}  // namespace gemmkit::GEMMKIT_BACKEND
