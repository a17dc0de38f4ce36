// The constants are rounded from a least-squares fit to the times of thin products in L2, each
// computed in every way, on AVX2 and on AVX-512.
#include "plan/cost.h"

#include "plan/packed_layout.h"

namespace gemmkit {
namespace {

// For each vector moved.
constexpr double read_cycles = 1, store_cycles = 3, copy_cycles = 4, every_second_cycles = 5,
                 transpose_cycles = 6;
// For each element, or each 16 bytes of a column.
constexpr double gather_cycles = 1.7, scatter_cycles = 2, block_cycles = 2.6;
// For each call. The chain form does without the driver when it reads both operands in place.
constexpr double tile_cycles = 15, pack_cycles = 55, finish_cycles = 80, driver_cycles = 230,
                 next_product_cycles = 90;
// Independent multiply-adds that keep two units with a latency of four busy.
constexpr Index chains_needed = 8;

// The elements in 16 bytes.
int block_of(DType type) { return static_cast<int>(16 / size_of(type)); }

// The product as it stands, or transposed.
class Side {
 public:
  Side(const Job& job, bool transposed)
      : job_(job),
        kernels_(*job.kernels),
        m_(transposed ? job.n : job.m),
        n_(transposed ? job.m : job.n),
        vectors_(count_of(n_, kernels_.lanes)),
        a_(transposed ? job.b.transposed() : job.a),
        b_(transposed ? job.a.transposed() : job.b),
        c_(transposed ? job.c.transposed() : job.c),
        packed_a_(transposed ? job.packed_b : job.packed_a),
        packed_b_(transposed ? job.packed_a : job.packed_b) {}

  double chain() const {
    const bool transposes = !packed_b_ && job_.can_transpose(b_);
    return lhs() + (transposes ? min(transposing_tiles(), tiles()) : tiles());
  }

  double tiles() const {
    const TileSet& set = kernels_.tiles;
    const Index chains =
        min(m_, chains_needed) * min<Index>(vectors_, set.max_vectors) * kernels_.parts;
    // A tile one vector wide has a load for every multiply-add.
    const double slowdown = max(double(chains_needed) / double(chains), vectors_ == 1 ? 1.5 : 1.2);
    const double count =
        double(count_of(m_, max_tile_rows)) * double(count_of(vectors_, set.vectors));
    const bool is_fixed =
        kernels_.fixed_kernel(job_.k, n_) && m_ >= job_.k && c_.has_contiguous_rows();
    return sums() * slowdown + rhs() + (is_fixed ? 0 : count * tile_cycles) + output(count);
  }

  double transposing_tiles() const {
    const Index block = block_of(b_.type), lanes = kernels_.lanes;
    const double row_tiles = double(count_of(m_, max_tile_rows)),
                 count = row_tiles * double(vectors_);
    const double blocks = double(count_of(job_.k, static_cast<int>(block)));
    // Each block waits for its chain of sums, or else for its loads.
    const double each =
        max(4 * double(block), (double(lanes) + double(m_ * block) / row_tiles) / 2);
    const double clamped =
        (n_ < vectors_ * lanes ? row_tiles * blocks : 0) + (job_.k < block ? count : 0);
    return 0.9 * (count * blocks * each + sums()) + 0.4 * double(lanes) * clamped +
           count * tile_cycles + output(count);
  }

  double dots() const {
    const double steps = double(count_of(job_.k, kernels_.lanes * kernels_.group));
    // More loads than a tile, and seldom aligned. Long columns come again from beyond L1, which
    // keeps up with vectors shorter than a line.
    const bool rereads = m_ > kernels_.tiles.dot_rows && job_.k >= 256;
    const bool fills_line = kernels_.lanes * size_of(kernels_.accumulator) == cache_line;
    const double slowdown = m_ == 1                 ? 3
                            : !fills_line && m_ > 2 ? 1.4
                            : rereads               ? 2.1
                                                    : 1.6,
                 lane_sum_cycles = m_ == 1 ? 3.3 : 2.5;
    if (m_ == 1 && n_ == 1 && job_.products >= dot_cols && a_.has_contiguous_rows() &&
        b_.has_contiguous_cols())
      return 2 * steps + 2 * lane_sum_cycles;  // Side by side with its neighbours in the stack.
    const auto packing = [&](const Matrix& matrix, Index rows) {
      return matrix.has_contiguous_rows() ? 0 : packing_cycles(job_, matrix, rows, job_.k);
    };
    return double(m_) * double(count_of(n_, dot_cols) * dot_cols) *
               (steps * kernels_.cycles * slowdown + lane_sum_cycles) +
           driver() + finish_cycles * double(count_of(m_, 4)) + packing(a_, m_) +
           packing(b_.transposed(), n_) + output(0);
  }

 private:
  double driver() const { return job_.products > 1 ? next_product_cycles : driver_cycles; }

  double sums() const {
    return double(m_) * double(vectors_) * double(count_of(job_.k, kernels_.group)) *
           kernels_.cycles;
  }

  double lhs() const {
    if (packed_a_) {
      // Decoding is so slow that such an operand should take B's place whenever it can.
      if (!has_plain_panels(*packed_a_)) return 1e6 * double(m_) * double(job_.k);
      return packing_cycles(job_, panel_matrix(*packed_a_, 0, 0).transposed(), m_, job_.k);
    }
    const bool is_compact = magnitude(a_.col_stride) <= 4 * cache_line || job_.k <= 64;
    if (job_.reads_lhs(a_, nullptr) && is_compact) return 0;
    if (kernels_.group > 1 && !a_.has_contiguous_rows())
      return gather_cycles * double(m_) * double(job_.k);
    return packing_cycles(job_, a_, m_, job_.k);
  }

  double rhs() const {
    if (packed_b_) return 0;
    if (b_.has_contiguous_rows() && job_.tiles_for(b_, nullptr))
      return read_cycles * double(vectors_) * double(job_.k);
    return driver() + packing_cycles(job_, b_, job_.k, n_);
  }

  double output(double tiles) const {
    if (c_.has_contiguous_rows()) return store_cycles * double(m_) * double(vectors_);
    const bool by_blocks = c_.has_contiguous_cols() && c_.type == kernels_.accumulator &&
                           kernels_.parts == 1 && !job_.epilogue;
    return tiles * finish_cycles +
           double(n_) * (by_blocks ? block_cycles * double(count_of(m_, block_of(c_.type)))
                                   : scatter_cycles * double(m_));
  }

  const Job& job_;
  const FamilyKernels& kernels_;
  const Index m_, n_, vectors_;
  const Matrix a_, b_, c_;
  const Packed *const packed_a_, *const packed_b_;
};

}  // namespace

double packing_cycles(const Job& job, const Matrix& source, Index rows, Index cols) {
  const FamilyKernels& kernels = *job.kernels;
  const Index lanes = kernels.lanes, steps = count_of(rows, kernels.group);
  const double width = double(count_of(cols, kernels.lanes));
  const bool is_native = source.type == kernels.accumulator;
  if (source.has_contiguous_rows())
    return pack_cycles + (copy_cycles + kernels.group - 1) * double(steps) * width;
  if (source.has_contiguous_cols() && source.type != DType::c128) {
    // A long column takes whole squares of registers, however little the last one holds.
    return pack_cycles + width * double(lanes) *
                             (is_native && rows < 2 * lanes
                                  ? block_cycles * double(count_of(rows, block_of(source.type)))
                                  : transpose_cycles * double(count_of(steps, kernels.lanes)));
  }
  if (is_native && source.col_stride == 2 * size_of(source.type) && cols >= lanes)
    return pack_cycles + double(rows) * (every_second_cycles * width +
                                         gather_cycles * double(cols & (lanes - 1)));
  return pack_cycles + gather_cycles * double(rows) * double(cols + 2);
}

double chain_cycles(const Job& job, bool transposed) { return Side(job, transposed).chain(); }

double dot_cycles(const Job& job, bool transposed) { return Side(job, transposed).dots(); }

bool transposing_wins(const Job& job) {
  // Packing such short columns takes the same masked loads, and only one tile would use the copy.
  if (job.k < block_of(job.b.type) && job.m <= max_tile_rows) return true;
  const Side side(job, false);
  return side.transposing_tiles() < side.tiles();
}

}  // namespace gemmkit
