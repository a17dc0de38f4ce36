#include "kernel/quantized_family.h"
#include "simd/avx512.h"

namespace gemmkit::avx512 {
extern constinit const TileSet quantized8 = quantized_tiles<Isa, 8>();
extern constinit const TileSet quantized4 = quantized_tiles<Isa, 4>();
}  // namespace gemmkit::avx512
