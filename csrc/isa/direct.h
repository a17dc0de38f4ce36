#include "kernel/direct_tile.h"

namespace gemmkit::GEMMKIT_BACKEND {
extern constinit const TileSet direct[] = {direct_tiles<Simd<Vocabulary, float>>(),
                                           direct_tiles<Simd<Vocabulary, double>>()};
}  // namespace gemmkit::GEMMKIT_BACKEND
