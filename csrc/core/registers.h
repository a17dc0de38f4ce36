// The registers of each vector ISA and its widths of tile, for the kernels and for the time model.
#pragma once

namespace gemmkit {

struct Registers {
  int bytes, count;
  int tile_vectors, max_vectors;  // Across the main tile, and across the widest.
};

inline constexpr Registers avx2_registers{32, 16, 2, 4};
inline constexpr Registers avx512_registers{64, 32, 4, 4};
// Of the 32 registers, three are kept back for the scales of the quantised kernels.
inline constexpr Registers neon_registers{16, 29, 4, 4};

template <Registers R>
struct TiledFor {
  static constexpr int registers = R.count;
  static constexpr int tile_vectors = R.tile_vectors, max_vectors = R.max_vectors;
};

}  // namespace gemmkit
