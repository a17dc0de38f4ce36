#include "plan/planner.h"

#include "problem/packed_layout.h"

namespace gemmkit {
namespace {

// The elements in 16 bytes.
int block_of(DType type) { return static_cast<int>(16 / size_of(type)); }

// The product as it stands, or transposed.
class OrientedCosts {
 public:
  OrientedCosts(const PlanInputs& in, bool transposed)
      : in_(in),
        is_transposed_(transposed),
        m_(transposed ? job_.n : job_.m),
        n_(transposed ? job_.m : job_.n),
        a_(transposed ? job_.b.transposed() : job_.a),
        b_(transposed ? job_.a.transposed() : job_.b),
        c_(transposed ? job_.c.transposed() : job_.c),
        packed_a_(transposed ? job_.packed_b : job_.packed_a),
        packed_b_(transposed ? job_.packed_a : job_.packed_b),
        gathers_a_(transposed ? job_.scatter_b : job_.scatter_a),
        gathers_b_(transposed ? job_.scatter_a : job_.scatter_b) {}

  double chain() const {
    const bool transposes = !packed_b_ && !gathers_b_ && job_.transposing_for(b_, m_);
    // Only the product as it is given, summed straight into C, runs without the driver.
    const bool needs_driver = !c_.has_contiguous_rows() || (is_transposed_ && job_.products == 1);
    return needs_driver * driver() + lhs() +
           (transposes ? min(transposing_tiles(), tiles()) : tiles());
  }

  double tiles() const {
    const TileSet& set = kernels_.tiles;
    // Independent multiply-adds that keep the units busy, and those that a tile has.
    const double needed = cpu_.fma_latency * cpu_.fma_per_cycle;
    const double chains = double(min<Index>(m_, max_tile_rows) *
                                 min<Index>(vectors_, set.max_vectors) * kernels_.parts);
    const bool is_fixed =
        kernels_.has_fixed_size(job_.k, n_) && m_ >= job_.k && c_.has_contiguous_rows();
    // Short tiles overlap each other, so none waits for its own sums.
    const double slowdown = max(job_.k <= cpu_.overlapping_max_k ? 0 : needed / chains,
                                vectors_ == 1 ? cpu_.one_vector_slowdown : cpu_.tile_slowdown);
    const double count =
        double(count_of(m_, max_tile_rows)) * double(count_of(vectors_, set.vectors));
    return sums() * slowdown + rhs() + (is_fixed ? 0 : count * cpu_.tile_cycles) + output(count);
  }

  double transposing_tiles() const {
    const Index lanes = kernels_.lanes, block = b_.type == kernels_.rhs ? block_of(b_.type) : lanes;
    const double row_tiles = double(count_of(m_, max_tile_rows)),
                 count = row_tiles * double(vectors_);
    const double blocks = double(count_of(job_.k, static_cast<int>(block)));
    // Each block waits for its chain of sums, or else for its loads.
    const double each = max(cpu_.fma_latency * block,
                            (lanes + double(m_ * block) / row_tiles) / cpu_.loads_per_cycle);
    return cpu_.transposing_overlap * (count * blocks * each + sums()) + count * cpu_.tile_cycles +
           output(count);
  }

  double dots() const {
    const double steps = double(count_of(job_.k, kernels_.lanes * kernels_.group));
    // Dots have more loads than a tile, and seldom aligned ones.
    const bool fills_line = kernels_.lanes * size_of(kernels_.accumulator) == cache_line;
    // A complex row uses each load twice, but that does not hide loads that all straddle lines.
    const Index rows = fills_line ? m_ : m_ * kernels_.parts;
    const double slowdown = rows == 1                 ? cpu_.one_row_dot_slowdown
                            : !fills_line && rows > 2 ? cpu_.short_vector_dot_slowdown
                                                      : cpu_.dot_slowdown;
    const double lane_sum_cycles = kernels_.parts * cpu_.lane_sum_cycles;
    if (m_ == 1 && n_ == 1 && job_.products >= dot_cols && a_.has_contiguous_rows() &&
        job_.reads_lhs(a_, nullptr) && b_.has_contiguous_cols())
      return 2 * steps + 2 * lane_sum_cycles;  // Beside its neighbours in the stack.
    const auto packing = [&](const Matrix& matrix, Index lines) {
      return matrix.has_contiguous_rows() ? 0 : packing_cycles(in_, matrix, lines, job_.k);
    };
    return double(m_) * double(count_of(n_, dot_cols) * dot_cols) *
               (steps * kernels_.cycles * slowdown + lane_sum_cycles) +
           driver() + cpu_.finish_cycles * double(count_of(m_, 4)) + packing(a_, m_) +
           (job_.has_interleaved_dots_for(b_, n_) ? 0 : packing(b_.transposed(), n_)) + output(0);
  }

 private:
  double driver() const {
    return job_.products > 1 ? cpu_.next_product_cycles : cpu_.driver_cycles;
  }

  double sums() const {
    return double(m_) * double(vectors_) * double(count_of(job_.k, kernels_.group)) *
           kernels_.cycles;
  }

  double lhs() const {
    if (packed_a_) {
      // Decoding is so slow that such an operand should take B's place whenever it can.
      if (!has_plain_panels(*packed_a_)) return 1e6 * double(m_) * double(job_.k);
      return packing_cycles(in_, panel_matrix(*packed_a_, 0, 0).transposed(), m_, job_.k);
    }
    const bool is_far = is_tall_and_far(in_, m_, n_);
    const bool is_compact = magnitude(a_.col_stride) <= cpu_.compact_lhs_step_bytes ||
                            job_.k <= (is_far ? cpu_.lhs_in_place_max_k : cpu_.compact_lhs_max_k);
    if (job_.reads_lhs(a_, nullptr) && is_compact && !gathers_a_) return 0;
    if (kernels_.group > 1 && !a_.has_contiguous_rows())
      return cpu_.gather_cycles * double(m_) * double(job_.k);
    return packing_cycles(in_, a_, m_, job_.k);
  }

  double rhs() const {
    if (packed_b_) return 0;
    if (b_.has_contiguous_rows() && job_.tiles_for(b_, nullptr) && !gathers_b_)
      return cpu_.read_cycles * double(vectors_) * double(job_.k);
    return driver() + packing_cycles(in_, b_, job_.k, n_);
  }

  double output(double tiles) const {
    if (c_.has_contiguous_rows()) return cpu_.store_cycles * double(m_) * double(vectors_);
    const bool by_blocks = job_.transposes_output(c_);
    return tiles * cpu_.finish_cycles +
           double(n_) * (by_blocks ? cpu_.block_cycles * double(count_of(m_, block_of(c_.type)))
                                   : cpu_.scatter_cycles * double(m_));
  }

  const PlanInputs& in_;
  const CpuProfile& cpu_ = in_.cpu;
  const Job& job_ = in_.job;
  const FamilyKernels& kernels_ = *job_.kernels;
  const bool is_transposed_;
  const Index m_, n_, vectors_ = count_of(n_, kernels_.lanes);
  const Matrix a_, b_, c_;
  const Packed *const packed_a_, *const packed_b_;
  const bool gathers_a_, gathers_b_;
};

}  // namespace

double packing_cycles(const PlanInputs& in, const Matrix& source, Index rows, Index cols) {
  const CpuProfile& cpu = in.cpu;
  const FamilyKernels& kernels = *in.job.kernels;
  const Index lanes = kernels.lanes, steps = count_of(rows, kernels.group);
  const double width = double(count_of(cols, kernels.lanes));
  const bool is_native = source.type == kernels.accumulator;
  if (source.has_contiguous_rows())
    return cpu.pack_cycles + (cpu.copy_cycles + kernels.group - 1) * double(steps) * width;
  if (source.has_contiguous_cols() && source.type != DType::c128) {
    // A long column takes whole squares of registers, however little the last one holds.
    return cpu.pack_cycles +
           width * double(lanes) *
               (is_native && rows < 2 * lanes
                    ? cpu.block_cycles * double(count_of(rows, block_of(source.type)))
                    : cpu.transpose_cycles * double(count_of(steps, kernels.lanes)));
  }
  if (is_native && source.col_stride == 2 * size_of(source.type) && cols >= lanes)
    return cpu.pack_cycles + double(rows) * (cpu.every_second_cycles * width +
                                             cpu.gather_cycles * double(cols & (lanes - 1)));
  return cpu.pack_cycles + cpu.gather_cycles * double(rows) * double(cols + 2);
}

double chain_cycles(const PlanInputs& in, bool transposed) {
  return OrientedCosts(in, transposed).chain();
}

double dot_cycles(const PlanInputs& in, bool transposed) {
  return OrientedCosts(in, transposed).dots();
}

double across_cycles(const PlanInputs& in, const StackAxis& next) {
  const Job& job = in.job;
  const CpuProfile& cpu = in.cpu;
  const FamilyKernels& kernels = *job.table->families[static_cast<int>(job.plain_family())];
  const double lanes = kernels.lanes;
  // For each element, as its operand is brought into the lanes.
  const auto moving = [&](const Matrix& x, Index stride, Index run, double elementwise) {
    if (stride == size_of(x.type))
      return (x.type == kernels.accumulator ? cpu.read_cycles : cpu.copy_cycles) / lanes;
    const bool transposes = size_of(x.type) > 1 && x.type != DType::c128 &&
                            (x.has_contiguous_rows() || x.has_contiguous_cols());
    return transposes ? min(elementwise, cpu.transpose_cycles / min(double(run), lanes))
                      : elementwise;
  };
  const double m = double(job.m), n = double(job.n), k = double(job.k);
  return m * k * moving(job.a, next.a, job.m * job.k, cpu.gather_cycles) +
         k * n * moving(job.b, next.b, job.k * job.n, cpu.gather_cycles) +
         m * n * (k * (kernels.cycles + cpu.read_cycles) + cpu.tile_cycles / 2) / lanes +
         m * n * (next.c == size_of(job.c.type) ? cpu.store_cycles / lanes : cpu.scatter_cycles);
}

bool transposing_wins(const PlanInputs& in) {
  // Packing such short columns takes the same masked loads, and only one tile would use the copy.
  if (in.job.k < block_of(in.job.b.type) && in.job.m <= max_tile_rows) return true;
  const OrientedCosts side(in, false);
  return side.transposing_tiles() < side.tiles();
}

}  // namespace gemmkit
