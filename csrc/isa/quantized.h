#include "kernel/quantized_family.h"

namespace gemmkit::GEMMKIT_BACKEND {
extern constinit const TileSet quantized8 = quantized_tiles<Vocabulary, 8>();
extern constinit const TileSet quantized4 = quantized_tiles<Vocabulary, 4>();
}  // namespace gemmkit::GEMMKIT_BACKEND
