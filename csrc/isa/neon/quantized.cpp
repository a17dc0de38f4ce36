#include "kernel/quantized_family.h"
#include "simd/neon.h"

namespace gemmkit::neon {
extern constinit const TileSet quantized8 = quantized_tiles<Isa, 8>();
extern constinit const TileSet quantized4 = quantized_tiles<Isa, 4>();
}  // namespace gemmkit::neon
