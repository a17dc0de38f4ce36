// The backend that needs no feature: the compiler lowers its vectors to whatever the baseline has.
#pragma once

#include "core/outline.h"
#include "simd/portable.h"

namespace gemmkit::scalar {
namespace {

struct Isa : Portable<16>, TiledFor<Registers{16, 12, 2, 2}> {
  static constexpr bool fuses = false;
};

// Every multiply-add is a call here, so larger tiles and further kernels would only add code.
struct StrictIsa : Portable<16>, TiledFor<Registers{16, 7, 2, 2, false}> {};

}  // namespace
}  // namespace gemmkit::scalar
