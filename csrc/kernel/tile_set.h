// Instantiates every tile that fits the registers of an ISA, so that each remainder has its own.
#pragma once

#include "kernel/tile.h"

namespace gemmkit {

// Beside its accumulators, a tile holds one step of B and one element of A.
template <class F>
constexpr int tallest_tile(int vectors) {
  const int rows = (F::S::Isa::registers - vectors - 1 - F::spare_registers) / vectors;
  return max(1, min(rows, max_tile_rows) / F::parts);
}

template <class F, int Vectors, int... Row>
constexpr void add_tiles(TileSet& set, Sequence<Row...>) {
  set.rows[Vectors] = sizeof...(Row);
  ((set.tiles[Vectors][Row + 1] = multiply_tiles<F, Row + 1, Vectors>), ...);
}

template <class F, int... V>
constexpr void add_widths(TileSet& set, Sequence<V...>) {
  (add_tiles<F, V + 1>(set, UpTo<tallest_tile<F>(V + 1)>{}), ...);
}

// A family that only ever reads panels needs no tile wider than the main one.
template <class F>
constexpr TileSet make_tile_set() {
  using Isa = typename F::S::Isa;
  constexpr int widest = F::padded ? Isa::tile_vectors : Isa::max_vectors;
  TileSet set{};
  set.bits = F::rhs_bits;
  set.vectors = Isa::tile_vectors;
  set.max_vectors = widest;
  add_widths<F>(set, UpTo<widest>{});
  return set;
}

template <class F, int... Size>
constexpr void add_fixed_sizes(FamilyKernels& kernels, Sequence<Size...>) {
  ((kernels.fixed[Size + 2][0] = multiply_fixed<F, Size + 2, Size + 2>), ...);
  ((kernels.fixed[Size + 2][1] = multiply_fixed<F, Size + 2, 1>), ...);
}

// What follows from the family alone; its maker adds the types, the packing and the finish.
template <class F>
constexpr FamilyKernels make_family(double cycles) {
  FamilyKernels kernels{};
  kernels.lanes = F::S::lanes / F::parts;
  kernels.parts = F::parts;
  kernels.group = F::group;
  kernels.cycles = cycles;
  kernels.is_exact = !F::S::is_float;
  kernels.tiles = make_tile_set<F>();
  return kernels;
}

}  // namespace gemmkit
