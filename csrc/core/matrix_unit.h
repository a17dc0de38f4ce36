// A matrix unit: hardware beside the vector registers that sums a large tile of C by outer
// products. route/matrix_unit.cpp does everything else, with the backend's ordinary kernels.
#pragma once

#include "core/kernel_table.h"

namespace gemmkit {

// A unit reads both operands as panels in which each k takes this many bytes: some rows of A, or
// some columns of B. That holds at any vector length, so no Plan depends on one.
inline constexpr Index unit_panel_bytes = 64;

// One row of `count` whole tiles. The elements are real; strides are in bytes.
struct UnitRun {
  const Byte *a, *b;
  Index panel;  // From one panel of either operand to the next.
  Index depth, count;
  Byte* sums;
  Index sums_row;
};

// The unit's tile for one real type.
struct UnitTiles {
  int row_panels = 0, col_panels = 0;  // Both are 0 if the unit lacks the type.
  double multiply_adds_per_cycle = 0;
  // Each sum starts from +0 and takes one fused multiply-add for each k, in order, as an ordinary
  // tile's does. It leaves the floating-point flags as they were, whatever happens to the sums.
  void (*multiply)(const UnitRun&) = nullptr;
};

struct MatrixUnit {
  UnitTiles float32, float64;
  double call_cycles;  // To enter and leave, for each UnitRun.
  int cores_per_unit;  // 0 if each group of cores that share a last cache has one unit.
  bool (*has_underflowed)() = nullptr;  // Whether this thread's flag is set already.

  // The tiles that serve a family, or null. A complex number is two rows of A or two columns of B.
  constexpr const UnitTiles* tiles_for(Family family) const {
    if (family == Family::f32 || family == Family::c64) return &float32;
    if (family == Family::f64 || family == Family::c128)
      return float64.row_panels ? &float64 : nullptr;
    return nullptr;
  }
};

// Arm's SME, whose sums fill four squares of float32 or eight of float64. The rates are those
// published for the fast cores of Apple's M4, with 512-bit vectors; `call_cycles` is an estimate.
constexpr MatrixUnit sme_outline(bool has_float64) {
  return {.float32 = {2, 2, 256},
          .float64 = has_float64 ? UnitTiles{2, 4, 64} : UnitTiles{},
          .call_cycles = 200,
          .cores_per_unit = 0};
}

}  // namespace gemmkit
