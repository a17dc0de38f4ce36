#include "route/routes.h"

#include "plan/packed_layout.h"

namespace gemmkit {
namespace {

// For a panel that no packing kernel can read. Only a product of two such operands needs it.
void decode_lhs(const Job& job, Span rows, Span depth, Byte* target, Index target_row) {
  constexpr Index height = 8, length = 128;
  Byte buffer[height * length * sizeof(float)];
  const Index size = size_of(job.a.type);
  const Matrix decoded{buffer, length * size, size, job.a.type};
  for (Index row = rows.begin; row < rows.end; row += height) {
    for (Index k = depth.begin; k < depth.end; k += length) {
      const Index count = min(height, rows.end - row), steps = min(length, depth.end - k);
      unpack_block(*job.packed_a, *job.kernels, k, row, steps, count, decoded.transposed());
      Byte* to =
          target + (row - rows.begin) * target_row + (k - depth.begin) * size_of(job.kernels->lhs);
      job.kernels->pack_lhs(decoded, count, steps, {to, target_row, steps, 0});
    }
  }
}

Index offset_in(const Scatter::Dimension* axes, int rank, Index position) {
  Index offset = 0;
  for (int axis = rank - 1; axis > 0; position /= axes[axis--].size)
    offset += position % axes[axis].size * axes[axis].stride;
  return offset + position * axes[0].stride;
}

template <int Size>
void gather(const Byte* from, const Index* lines, const Index* steps, const Region& piece,
            Byte* to) {
  for (Index i = 0; i < piece.rows.size(); ++i)
    for (Index j = 0; j < piece.cols.size(); ++j, to += Size)
      __builtin_memcpy(to, from + lines[i] + steps[j], Size);
}

// Calls pack(matrix, region) for pieces of a tensor's lines x depth, none of which crosses a
// multiple of `panel` lines. A piece is a matrix within the tensor, unless those are so small that
// gathering single elements is quicker.
template <class Pack>
void for_each_piece(const Scatter& tensor, const Matrix& origin, Span lines, Span depth,
                    Index panel, Pack pack) {
  constexpr Index side = 16, min_piece = 48;
  const Scatter::Dimension line = tensor.lines[tensor.line_rank - 1],
                           step = tensor.depth[tensor.depth_rank - 1];
  const bool gathers = min(line.size, panel) * step.size < min_piece;
  const Index size = size_of(origin.type);
  for (Index i = lines.begin, rows; i < lines.end; i += rows) {
    rows = min(min(lines.end - i, panel - (i - lines.begin) % panel),
               gathers ? side : line.size - i % line.size);
    Index line_offsets[side], step_offsets[side];
    for (Index j = 0; j < (gathers ? rows : 1); ++j)
      line_offsets[j] = offset_in(tensor.lines, tensor.line_rank, i + j);
    for (Index k = depth.begin, steps; k < depth.end; k += steps) {
      steps = min(depth.end - k, gathers ? side : step.size - k % step.size);
      for (Index j = 0; j < (gathers ? steps : 1); ++j)
        step_offsets[j] = offset_in(tensor.depth, tensor.depth_rank, k + j);
      const Region piece{{i, i + rows}, {k, k + steps}};
      if (!gathers) {
        pack(Matrix{origin.data + line_offsets[0] + step_offsets[0], line.stride, step.stride,
                    origin.type},
             piece);
        continue;
      }
      static constexpr decltype(&gather<1>) by_size[] = {gather<1>, gather<2>, gather<4>, gather<8>,
                                                         gather<16>};
      Byte buffer[side * side * 2 * sizeof(double)];
      by_size[__builtin_ctzll(size)](origin.data, line_offsets, step_offsets, piece, buffer);
      pack(Matrix{buffer, steps * size, size, origin.type}, piece);
    }
  }
}

// `x` is lines x depth, and each line becomes contiguous.
void pack_lines(const Job& job, const Scatter* tensor, const Matrix& x, Span lines, Span depth,
                Byte* target, Index target_line) {
  const auto pack = [&](const Matrix& source, const Region& piece) {
    Byte* to = target + (piece.rows.begin - lines.begin) * target_line +
               (piece.cols.begin - depth.begin) * size_of(job.kernels->lhs);
    job.kernels->pack_lhs(source, piece.rows.size(), piece.cols.size(),
                          {to, target_line, piece.cols.size(), 0});
  };
  if (!tensor) return pack(x.from(lines.begin, depth.begin), {lines, depth});
  // So many lines of the target stay in L1 while the pieces of their depth are added.
  for_each_piece(*tensor, x, lines, depth, 64, pack);
}

}  // namespace

void pack_rhs_columns(const Job& job, const Matrix& b, Span cols, Span depth, Byte* target,
                      Index target_col) {
  pack_lines(job, job.scatter_b, b.transposed(), cols, depth, target, target_col);
}

void pack_lhs_block(const Job& job, const Matrix& a, Span rows, Span depth, Byte* target,
                    Index target_row) {
  if (!job.packed_a) return pack_lines(job, job.scatter_a, a, rows, depth, target, target_row);
  const Packed& packed = *job.packed_a;
  if (!has_plain_panels(packed)) return decode_lhs(job, rows, depth, target, target_row);
  for (Index row = rows.begin, count; row < rows.end; row += count) {
    count = min(rows.end - row, packed.panel_width - row % packed.panel_width);
    job.kernels->pack_lhs(panel_matrix(packed, depth.begin, row).transposed(), count, depth.size(),
                          {target + (row - rows.begin) * target_row, target_row, depth.size(), 0});
  }
}

void pack_rhs_block(const Job& job, const Matrix& b, Span depth, Span cols, const Panels& target) {
  if (job.scatter_b)
    return for_each_piece(*job.scatter_b, b, cols, depth, target.width,
                          [&](const Matrix& source, const Region& piece) {
                            const Index col = piece.rows.begin - cols.begin;
                            Panels part = target;
                            part.data += col / target.width * target.stride +
                                         col % target.width * size_of(job.kernels->rhs) +
                                         (piece.cols.begin - depth.begin) * target.row_stride;
                            job.kernels->pack_rhs(source.transposed(), piece.cols.size(),
                                                  piece.rows.size(), part);
                          });
  if (!job.packed_b)
    return job.kernels->pack_rhs(b.from(depth.begin, cols.begin), depth.size(), cols.size(),
                                 target);
  const Packed& packed = *job.packed_b;
  GEMMKIT_ASSERT(cols.begin % target.width == 0 && packed.panel_width % target.width == 0);
  Panels panel = target;
  for (Index col = cols.begin; col < cols.end; col += target.width, panel.data += target.stride) {
    if (packed.bits) {
      TileRun run;
      run.b_step = bytes_per_depth(packed), run.b_ahead = panel_lookahead, run.steps = depth.size();
      run.b = panel_of(packed, col) + depth.begin * run.b_step;
      locate_scales(packed, depth.begin, run);
      const Index offsets = packed.has_offsets ? CodeLayout(packed).scale_to_offset() : 0;
      job.table->quantized[packed.bits == 4]->expand(run, {packed.code_shift, offsets}, panel.data);
    } else {
      job.kernels->pack_rhs(panel_matrix(packed, depth.begin, col), depth.size(),
                            min(target.width, cols.end - col), panel);
    }
  }
}

void locate_scales(const Packed& packed, Index k, TileRun& run) {
  run.scales_offset = scales_offset(packed) + k / packed.group * packed.panel_width * 4 -
                      k * bytes_per_depth(packed);
  run.group = packed.group;
  run.first_group = packed.group - k % packed.group;
}

}  // namespace gemmkit
