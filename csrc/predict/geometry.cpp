// The kernels of another architecture cannot be compiled here, so this repeats what kernel/ derives
// from core/registers.h. tests/native/unit/predict_test.cpp holds it to the real tables.
#include "predict/geometry.h"

#include "core/kernel_table.h"
#include "core/registers.h"
#include "core/words.h"

namespace gemmkit::predict {
namespace {

// The planner asks of these kernels only whether they exist.
void no_tile(const TileRun&, const Output&) { __builtin_trap(); }
void no_terms(const Byte*, Index, Index, Index, const ZeroPoints&, int32_t*) { __builtin_trap(); }

struct TileRules {
  int bits;
  int parts = 1, spare_registers = 0;
  bool padded = false, has_dots = false, has_streams = false;
};

constexpr TileSet tiles(Registers registers, TileRules rules) {
  TileSet set{};
  set.bits = rules.bits;
  set.vectors = registers.tile_vectors;
  set.max_vectors = rules.padded ? registers.tile_vectors : registers.max_vectors;
  for (int vectors = 1; vectors <= set.max_vectors; ++vectors) {
    const int rows = (registers.count - vectors - 1 - rules.spare_registers) / vectors;
    set.rows[vectors] = max(1, min(rows, max_tile_rows) / rules.parts);
  }
  if (rules.has_dots) set.dot_rows = min((registers.count - 1) / (dot_cols + 1), max_tile_rows);
  if (rules.has_streams) set.stream_rows = 2;
  return set;
}

constexpr FamilyKernels family(Registers registers, DType type, double cycles, TileRules rules,
                               int largest_fixed = 0) {
  FamilyKernels kernels{};
  kernels.accumulator = kernels.lhs = kernels.rhs = type;
  kernels.lanes = registers.bytes / static_cast<int>(size_of(type));
  kernels.parts = rules.parts;
  kernels.group = 1;
  kernels.cycles = cycles;
  kernels.is_exact = is_integral(type);
  kernels.tiles = tiles(registers, rules);
  for (int size = 2; size <= largest_fixed; ++size)
    kernels.fixed[size][0] = kernels.fixed[size][1] = no_tile;
  return kernels;
}

constexpr FamilyKernels plain(Registers registers, DType type) {
  const int size = static_cast<int>(size_of(type)), bits = 8 * size;
  if (is_complex(type)) return family(registers, type, 1, {.bits = bits, .parts = 2}, 4);
  if (is_integral(type))
    return family(registers, type, size / 2,
                  {.bits = bits, .spare_registers = 1, .has_dots = true});
  FamilyKernels kernels =
      family(registers, type, 0.5, {.bits = bits, .has_dots = true, .has_streams = true},
             largest_fixed_size);
  kernels.transposing.bits = bits;
  kernels.transposing.vectors = kernels.transposing.max_vectors = 1;
  kernels.transposing.rows[1] = max_tile_rows;
  return kernels;
}

// A lane of 32 bits takes as many k as it holds of A.
constexpr FamilyKernels grouped(Registers registers, DType lhs, DType rhs) {
  const bool widens = size_of(lhs) > size_of(rhs);
  FamilyKernels kernels =
      family(registers, is_integral(rhs) ? DType::i32 : DType::f32, widens ? 1 : 0.5,
             {.bits = 8 * static_cast<int>(size_of(rhs)),
              .spare_registers = widens,
              .padded = true,
              .has_dots = true});
  kernels.lhs = lhs, kernels.rhs = rhs;
  kernels.group = static_cast<int>(4 / size_of(lhs));
  kernels.rhs_in_place = is_integral(rhs) ? RhsInPlace::bytes : RhsInPlace::whole_groups;
  if (is_integral(rhs)) {
    kernels.zero_point_row_sums = kernels.zero_point_col_sums = no_terms;
    kernels.tiles.dot_rows = registers.count > 16 ? 4 : 1;
    kernels.tiles.stream_rows = max_stream_rows;
  }
  return kernels;
}

template <Registers R, DType Type>
constexpr FamilyKernels plain_kernels = plain(R, Type);
template <Registers R, DType Lhs, DType Rhs>
constexpr FamilyKernels grouped_kernels = grouped(R, Lhs, Rhs);
template <Registers R>
constexpr TileSet half_tiles = tiles(R, {.bits = 16, .has_dots = true, .has_streams = true});
template <Registers R, int Bits>
constexpr TileSet quantized_tiles = tiles(R, {.bits = Bits, .spare_registers = 1, .padded = true});

template <Registers R, DType Lhs = DType::i16, DType Rhs = DType::u8, bool HasBf16Dot = false>
constexpr KernelTable table{
    {&plain_kernels<R, DType::f32>, &plain_kernels<R, DType::f64>, &plain_kernels<R, DType::c64>,
     &plain_kernels<R, DType::c128>, &grouped_kernels<R, Lhs, Rhs>, &plain_kernels<R, DType::i32>,
     &plain_kernels<R, DType::i64>,
     HasBf16Dot ? &grouped_kernels<R, DType::bf16, DType::bf16> : nullptr},
    &half_tiles<R>,
    &half_tiles<R>,
    &quantized_tiles<R, 8>,
    &quantized_tiles<R, 4>,
    nullptr};

}  // namespace

constinit const Backend outlines[] = {
    {"avx2", 0, &table<avx2_registers>},
    {"avxvnni", 0, &table<avx2_registers, DType::i8>},
    {"avx512", 0, &table<avx512_registers>},
    {"avx512vnni", 0, &table<avx512_registers, DType::i8>},
    {"avx512bf16", 0, &table<avx512_registers, DType::i8, DType::u8, true>},
    {"neon", 0, &table<neon_registers>},
    {"neondot", 0, &table<neon_registers, DType::i8, DType::i8>},
};
constinit const int outline_count = sizeof outlines / sizeof *outlines;

const Backend* find_backend(const char* name) {
  const Backend* real = find_named(backends, backend_count, Token(name));
  return real ? real : find_named(outlines, outline_count, Token(name));
}

}  // namespace gemmkit::predict
