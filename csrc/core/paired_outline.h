// The outlines of the 8-bit kernels for Arm's SMMLA, as core/outline.h has those of the others.
#pragma once

#include "core/code_kernels.h"
#include "core/outline.h"

namespace gemmkit {

// A step takes eight k. For each pair of rows it has one instruction more than its products, which
// puts them in one register. The dot and stream kernels still take four k in a lane.
constexpr FamilyKernels paired_outline(Registers registers) {
  FamilyKernels kernels = grouped_outline(registers, DType::i8, DType::i8);
  TileSet& tiles = kernels.tiles;
  kernels.group = 8;
  kernels.cycles *= 1 + 1.0 / (2 * tiles.vectors);
  tiles.rows[3] = tiles.rows[4];  // A seventh row would need the registers of an eighth.
  return kernels;
}

constexpr CodeTiles paired_code_outline(int bits) {
  return {.rows = 6,
          .lhs_bytes = 1,
          .stores_signed = bits == 8,
          .quantize = nullptr,
          .tiles = {},
          .stores_eights = true};
}

}  // namespace gemmkit
