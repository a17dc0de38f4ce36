// Outlines: a family's tiles, types and capabilities on some registers, without its code. kernel/
// adds the code for the ISAs of this build, and the time model plans for any other without.
#pragma once

#include "core/kernel_table.h"

namespace gemmkit {

struct Registers {
  int bytes, count;
  int tile_vectors, max_vectors;    // Across the main tile, and across the widest.
  bool has_special_kernels = true;  // Those beside the tiles.
  int stream_rows = held_stream_rows;
};

// Its tile takes a single line from each row of B, which caches and memory deliver slowly.
inline constexpr Registers avx2_registers{32, 16, 2, 4, true, max_stream_rows};
inline constexpr Registers avx512_registers{64, 32, 4, 4};
// Of the 32 registers, three are kept back for the scales of the quantised kernels.
inline constexpr Registers neon_registers{16, 29, 4, 4};

template <Registers R>
struct TiledFor {
  static constexpr Registers geometry = R;
  static constexpr int registers = R.count, tile_vectors = R.tile_vectors;
};

struct TileRules {
  int bits, parts = 1, spare_registers = 0;
  bool padded = false;  // A family that only ever reads panels needs no tile wider than the main.
};

// Beside its accumulators, a tile holds one step of B and one element of A.
constexpr TileSet tile_outline(Registers registers, TileRules rules) {
  TileSet set{};
  set.bits = rules.bits;
  set.vectors = registers.tile_vectors;
  set.max_vectors = rules.padded ? registers.tile_vectors : registers.max_vectors;
  for (int vectors = 1; vectors <= set.max_vectors; ++vectors) {
    const int rows = (registers.count - vectors - 1 - rules.spare_registers) / vectors;
    set.rows[vectors] = max(1, min(rows, max_tile_rows) / rules.parts);
  }
  return set;
}

// Eight sums hide the latency. With vectors as long as a cache line, fewer keep up with the memory.
constexpr TileSet with_panels_side_by_side(TileSet set, Registers registers) {
  if (registers.count < 16 || registers.bytes == cache_line) return set;
  for (int rows = 1; rows <= max_side_by_side_rows; ++rows)
    if (const int panels = 8 / (rows * set.vectors); panels > 1)
      set.panels_side_by_side[rows] = panels;
  return set;
}

// Each row of A takes a register and dot_cols accumulators, and B one register.
constexpr int dot_rows_for(Registers registers) {
  return min((registers.count - 1) / (dot_cols + 1), max_tile_rows);
}

constexpr TileSet float_outline(Registers registers, int bits) {
  TileSet set = tile_outline(registers, {bits});
  if (!registers.has_special_kernels) return set;
  set.dot_rows = dot_rows_for(registers);
  set.stream_rows = registers.stream_rows;
  return with_panels_side_by_side(set, registers);
}

// A square of 16-bit values takes half of the registers, and more rows would pay for packing it.
inline constexpr TileSet half_transposing_outline = [] {
  TileSet set{};
  set.bits = 16;
  set.vectors = set.max_vectors = 1;
  set.rows[1] = 4;
  return set;
}();

constexpr TileSet quantized_outline(Registers registers, int bits) {
  return tile_outline(registers, {.bits = bits, .spare_registers = 1, .padded = true});
}

// One multiply-add of this type for each k.
constexpr FamilyKernels plain_outline(Registers registers, DType type) {
  const int size = static_cast<int>(size_of(type)), bits = 8 * size;
  FamilyKernels kernels{};
  kernels.accumulator = kernels.lhs = kernels.rhs = type;
  kernels.lanes = registers.bytes / size;
  kernels.parts = is_complex(type) ? 2 : 1;
  kernels.group = 1;
  kernels.is_exact = is_integral(type);
  kernels.cycles = is_integral(type) ? size / 2 : 0.5 * kernels.parts;
  kernels.tiles = is_complex(type) ? tile_outline(registers, {.bits = bits, .parts = 2})
                  : is_integral(type)
                      ? tile_outline(registers, {.bits = bits, .spare_registers = 1})
                      : float_outline(registers, bits);
  if (!registers.has_special_kernels) return kernels;
  kernels.runs_across = true;
  // A complex row of A counts as two, and their signs take two more registers.
  kernels.tiles.dot_rows = is_complex(type) ? max(1, (registers.count - 3) / (2 * dot_cols + 2))
                                            : dot_rows_for(registers);
  if (is_integral(type)) return kernels;
  // Larger complex products have enough arithmetic to hide the general kernel's loop.
  kernels.largest_fixed = largest_fixed_size / kernels.parts;
  if (is_complex(type)) return kernels;
  kernels.transposing = tile_outline({registers.bytes, 32, 1, 1}, {bits});
  kernels.tiles.has_interleaved_dots = true;
  // With these, most tiny products take a single tile. The baseline is not worth their code.
  if (registers.count < 16) return kernels;
  kernels.tiles.tall_rows[1] = min(registers.count - 4, max_tall_rows);
  kernels.tiles.tall_rows[2] = min((registers.count - 5) / 2, 12);
  return kernels;
}

// A lane of 32 bits takes as many k as it holds of A.
constexpr FamilyKernels grouped_outline(Registers registers, DType lhs, DType rhs) {
  const bool widens = size_of(lhs) > size_of(rhs), is_int8 = is_integral(rhs);
  FamilyKernels kernels{};
  kernels.accumulator = is_int8 ? DType::i32 : DType::f32;
  kernels.lhs = lhs;
  kernels.rhs = rhs;
  kernels.lanes = registers.bytes / 4;
  kernels.parts = 1;
  kernels.group = static_cast<int>(4 / size_of(lhs));
  kernels.is_exact = kernels.takes_zero_points = is_int8;
  kernels.cycles = widens ? 1 : 0.5;
  kernels.rhs_in_place = is_int8 ? RhsInPlace::bytes : RhsInPlace::whole_groups;
  kernels.tiles = tile_outline(registers, {8 * static_cast<int>(size_of(rhs)), 1, widens, true});
  if (is_int8) kernels.tiles = with_panels_side_by_side(kernels.tiles, registers);
  kernels.tiles.dot_rows = !is_int8 ? dot_rows_for(registers) : registers.count > 16 ? 4 : 1;
  kernels.tiles.stream_rows = is_int8 ? byte_stream_rows : 0;
  return kernels;
}

}  // namespace gemmkit
