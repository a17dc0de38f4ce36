// The backend that needs no feature: the compiler lowers its vectors to whatever the baseline has.
#pragma once

#include "simd/portable.h"

namespace gemmkit::scalar {
namespace {

struct Isa : Portable<16> {
  static constexpr int registers = 12, tile_vectors = 2, max_vectors = 2;
  static constexpr bool fuses = false;
};

// Every multiply-add is a call here, so larger tiles would only add code.
struct StrictIsa : Portable<16> {
  static constexpr int registers = 7, tile_vectors = 2, max_vectors = 2;
};

}  // namespace
}  // namespace gemmkit::scalar
