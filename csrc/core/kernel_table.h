// What a backend offers the routes. A route knows element types only through these numbers.
#pragma once

#include "core/epilogue.h"

namespace gemmkit {

enum class Family : uint8_t { f32, f64, c64, c128, int8, int32, int64, bf16_dot };
inline constexpr int family_count = 8;
inline constexpr const char* family_names[] = {"float32", "float64", "complex64", "complex128",
                                               "int8",    "int32",   "int64",     "bf16_dot"};

// `chain` adds the products of a chunk one after another; `dot` adds them in one chain per vector
// lane, and then the lanes pairwise.
enum class Form : uint8_t { chain, dot };
inline constexpr const char* form_names[] = {"chain", "dot"};

inline constexpr int max_tile_rows = 8, max_tall_rows = 16;
inline constexpr int max_tile_vectors = 4;
inline constexpr int max_side_by_side_rows = 2;
inline constexpr int largest_fixed_size = 8;
inline constexpr int widest_vector = 64;
// A contiguous B that is prefetched this many steps ahead is fetched as several streams.
inline constexpr Index span_steps = 128;

// Sums in the accumulator's type, for `rows` x `cols` elements of the output from (row, col) on.
struct Sums {
  const Byte* data;
  Index row_stride;
  Index row, col, rows, cols;
};

struct Output;
using FinishKernel = void (*)(const Sums&, const Output&);

// Where the sums of one chunk of k go: to = epilogue(alpha * sums + beta * from).
struct Output {
  Matrix from;  // If its data is null, `start` stands for beta * from.
  Matrix to;
  Scalar alpha, beta;
  double start;
  const Epilogue* epilogue;
  // Null when a kernel can store its registers as they are: there is no epilogue, `to` has the
  // accumulator's type and contiguous rows, and `from` is absent or the same.
  FinishKernel finish;

  // Whether `to` is just the sums plus +0. As integers, these comparisons are quicker.
  GEMMKIT_INLINE bool is_unscaled() const {
    const auto bits = [](double x) __attribute__((always_inline)) {
      return __builtin_bit_cast(uint64_t, x);
    };
    return !from.data && bits(alpha.real) == bits(1) && (bits(alpha.imag) | bits(start)) == 0;
  }
};

// A, B and C of later products, which tiles prefetch as they go: the hardware drops most of a
// burst.
struct Lookahead {
  const Byte* a;
  Index to_b, to_c;  // From `a`.
  Index pace;        // The bytes of each that one step pays for.
};

// `count` tiles of one shape, evenly spaced: along a row of C, down a column or through a stack.
// Strides are in bytes, and a step is one group of k.
struct TileRun {
  const Byte *a, *b;
  Index a_row, a_step, b_step;
  Index b_col;  // For transposing tiles; or from one panel to the next, if they run side by side.
  Index steps;
  Index row, col;  // Of the first tile, in the output.
  Index cols;      // Of each tile; its last vector may be partial.
  Index count;
  Index a_next, b_next, c_next, row_next, col_next;  // From one tile to the next.

  // The same tiles of so many more products of a stack, whose C is plain. Not for fixed sizes.
  Index repeats;
  Index a_repeat, b_repeat, c_repeat;  // From one product to the next.

  // A chunk may be cut into several runs without a change in its bits: each but the last leaves
  // its accumulators in `partial_sums`, and each but the first takes them from there.
  Byte* partial_sums;
  bool resume, suspend;

  // How far ahead of each load to prefetch, or 0. Tiles that share an operand prefetch it once.
  Index a_ahead, b_ahead;
  Index a_gain;  // What each step adds to `a_ahead`, to run through a whole strip in order.
  // The same for C, before the tile's sum. Any value below a cache line fetches the tile itself.
  Index c_ahead;
  Lookahead* lookahead;  // May be null. Only plain runs follow it.

  bool conj_a, conj_b;
  // What the zero points add to each row and each column of the output, or null.
  const int32_t *zero_point_row_sums, *zero_point_col_sums;
  Index zero_point_col_sums_from;  // The column of the first of those.
  // For quantised B: from `b` to its scales, and the steps in a group and left in the first one.
  Index scales_offset, group, first_group;

  // A plain run has no partial sums, no epilogue and no prefetch of its own A or B.
  GEMMKIT_INLINE bool is_plain(const Output& output) const {
    return !partial_sums && !output.finish && !(a_ahead | b_ahead) && a_step;
  }
};
using TileKernel = void (*)(const TileRun&, const Output&);

// The true values of A and B are those that the instructions take, plus these shifts. So each sum
// of products lacks rhs_shift * sum(row of A), lhs_shift * sum(column of B) and a constant.
struct ZeroPoints {
  uint32_t lhs_shift, rhs_shift;
  bool flips_rhs;           // Whether B is stored with the other signedness.
  const int32_t* row_sums;  // As in TileRun.
};

// The dot products of a few rows of A with `cols` columns of B, all contiguous along k.
struct DotRun {
  const Byte *a, *b;
  Index a_row, b_col;
  Index depth, cols;
  Index b_ahead;  // As in TileRun.
  Byte* sums;     // Each row has room for `cols` rounded up to twice dot_cols.
  Index sums_row;
  ZeroPoints zero_points{};
  bool conj_a = false, conj_b = false;
};
using DotKernel = void (*)(const DotRun&);
inline constexpr int dot_cols = 4;

// The sums over `depth` rows of B, which are contiguous, for a few rows of A.
struct StreamRun {
  const Byte *a, *b;
  Index a_row, a_step, b_step;
  Index rows, depth, cols;
  Byte* sums;  // Aligned, with a spare row. Each row has room for `cols` and four more vectors.
  Index sums_row;
  ZeroPoints zero_points;
};
// Returns where in its first row the sums begin.
using StreamKernel = const Byte* (*)(const StreamRun&);
// The rows of A that stay in registers, as floats and as bytes; and the most of any stream kernel.
inline constexpr int held_stream_rows = 2, byte_stream_rows = 4, max_stream_rows = 18;
inline constexpr int stream_depth = 8;  // The rows of B that are read side by side, at most.

// One element of each of `count` products, side by side: vectors run across the stack, along which
// both operands are contiguous. Steps are in bytes.
struct AcrossRun {
  const Byte *a, *b;
  Index a_step, b_step;
  Index steps, count;
  Byte* sums;  // Whole vectors. While suspended, a complex sum has a second part `part` bytes on.
  Index part;
  bool resume, suspend;  // As in TileRun.
  bool conj_a, conj_b;
};
using AcrossKernel = void (*)(const AcrossRun&);

// A packed matrix: panels of `width` columns, `stride` bytes apart, in which each row (or group
// of rows) is contiguous. A row-major copy is a single wide panel.
struct Panels {
  Byte* data;
  Index row_stride, width, stride;
};
using PackKernel = void (*)(const Matrix& source, Index rows, Index cols, const Panels& target);

// What only `expand` decodes: a weight is (stored code + code_shift) * scale + offset.
struct AffineCodes {
  int code_shift;
  Index offsets;  // From a scale to its offset, or 0 if there are none.
};

// The kernels that read B in one storage format.
struct TileSet {
  int bits;     // Of one element of B.
  int vectors;  // Width of the main tile, and so of a prepacked panel.
  int max_vectors;
  int rows[max_tile_vectors + 1];                             // The tallest tile of each width.
  TileKernel tiles[max_tile_vectors + 1][max_tall_rows + 1];  // By vectors, then rows.
  int tall_rows[max_tile_vectors + 1];  // If not 0, a plain run may go beyond `rows`, to this.
  // By rows: how many prepacked panels `side_by_side` takes at once, or 0.
  int panels_side_by_side[max_side_by_side_rows + 1];
  TileKernel side_by_side[max_side_by_side_rows + 1];
  int dot_rows;  // 0 if there is no dot form.
  DotKernel dots[max_tile_rows + 1];
  DotKernel dot_pairs;  // Row j of A with column j of B, for each j. May be null.
  bool has_interleaved_dots;
  DotKernel interleaved_dots[dot_cols + 1];  // By columns, from 2.
  int stream_rows;                           // 0 if there are no stream kernels.
  StreamKernel streams[max_stream_rows + 1];
  // For quantised B: writes one panel's `run.steps` rows as the family's own panel.
  void (*expand)(const TileRun& run, AffineCodes affine, Byte* panel);

  // The sets for small products have a leaner loop too: `run_if_plain` in kernel/tile_loop.h.
  GEMMKIT_INLINE constexpr bool has_plain_runs() const { return tall_rows[1] > 0; }
  GEMMKIT_INLINE constexpr int tallest(Index width) const {
    return max(rows[width], tall_rows[width]);
  }
};

// Writes the term of the zero points for each row of packed A, or each column of a panel of B.
using ZeroPointSumKernel = void (*)(const Byte* data, Index stride, Index lines, Index depth,
                                    const ZeroPoints& zero_points, int32_t* terms);

// What sums over `depth` lack if each row of A or column of B has its own zero point.
struct ZeroPointTerms {
  const int32_t *row_sums, *col_sums;  // Of the values that the instructions take.
  Index col_sums_from;                 // The column of the first of those.
  Matrix a_zero_points, b_zero_points;
  ZeroPoints shared;
  Index depth;
};

// Which unpacked B a family's dot and stream kernels can read.
enum class RhsInPlace : uint8_t {
  elements,      // Any that the KernelTable has a TileSet for.
  whole_groups,  // One of the packed type, if k is a multiple of the group.
  bytes,         // int8 or uint8, at any k. They shift B themselves, so it must not be packed.
};

struct FamilyKernels {
  DType accumulator;
  DType lhs, rhs;  // As packed.
  int lanes;       // Columns of C in one vector: a power of two.
  int parts;       // Accumulators for each vector of C.
  int group;       // Consecutive k that one step takes: a power of two. Packing pads with zeros.
  double cycles;   // Roughly, for one step of one vector of C.
  TileSet tiles;
  TileSet transposing;  // For a B of contiguous columns, in place. Absent if `vectors` is 0.
  PackKernel pack_lhs;  // Row-major; the group runs along the row.
  PackKernel pack_rhs;
  FinishKernel finish;
  int largest_fixed;                            // The largest k with a fully unrolled kernel, or 0.
  TileKernel fixed[largest_fixed_size + 1][2];  // By k, then whether B is a single column.
  bool runs_across;
  AcrossKernel across;
  ZeroPointSumKernel zero_point_row_sums, zero_point_col_sums;
  void (*add_zero_point_terms)(const Sums& sums, const ZeroPointTerms& terms);  // In place.
  Index (*peak)(Index rounds);  // Multiply-adds in registers alone; returns the operations done.
  bool is_exact;                // Whether every order of summation gives the same bits.
  bool takes_zero_points;
  RhsInPlace rhs_in_place;

  // The instructions take A as signed, and B as `rhs` says.
  GEMMKIT_INLINE ZeroPoints zero_points(DType a, int32_t a_zero, DType b, int32_t b_zero) const {
    if (!takes_zero_points) return {};
    const bool flips = b != rhs && b != DType::boolean;
    const uint32_t b_flip = !flips ? 0 : b == DType::u8 ? 128u : -128u;
    return {(a == DType::u8 ? 128u : 0u) - a_zero, b_flip - b_zero, flips, nullptr};
  }

  // Whether there is an unrolled kernel for k rows of A and a k x n B.
  GEMMKIT_INLINE bool has_fixed_size(Index k, Index n) const {
    return 2 <= k && k <= largest_fixed && (n == k || n == 1);
  }
};

// Kernels that only one operation uses. Each has a header of its own in this folder.
struct BlasKernels;
struct CodeKernels;
struct SchemeKernels;
struct SoftmaxKernels;

struct KernelTable {
  const FamilyKernels* families[family_count];  // In Family's order; bf16_dot may be null.
  // These feed the float32 family.
  const TileSet* half[2] = {};  // float16 and bfloat16. If null, they are packed instead.
  const TileSet* half_transposing[2] = {};
  const TileSet* quantized[2];  // 8 and 4 bits.
  const CodeKernels* codes = nullptr;
  const SoftmaxKernels* softmax = nullptr;
  const BlasKernels* blas = nullptr;       // One for each floating-point Family.
  const SchemeKernels* schemes = nullptr;  // One for each Family.
  // The same with fused sums, on a CPU that has to emulate them.
  const KernelTable* strict = nullptr;
};

}  // namespace gemmkit
