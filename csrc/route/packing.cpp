#include "route/routes.h"

#include "problem/packed_layout.h"
#include "route/gather.h"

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

// The two ways of for_each_piece, for the lines of one panel.
template <class Pack>
void pack_matrices(const Scatter& tensor, const Matrix& origin, Span lines, Span depth, Pack pack) {
  const Index line_stride = tensor.lines[tensor.line_rank - 1].stride;
  const Index step_stride = tensor.depth[tensor.depth_rank - 1].stride;
  Odometer line(tensor.lines, tensor.line_rank, lines.begin);
  for (Index i = lines.begin, rows; i < lines.end; i += rows) {
    rows = min(lines.end - i, line.run());
    Odometer step(tensor.depth, tensor.depth_rank, depth.begin);
    for (Index k = depth.begin, steps; k < depth.end; k += steps) {
      steps = min(depth.end - k, step.run());
      pack({origin.data + line.offset() + step.offset(), line_stride, step_stride, origin.type},
           {{i, i + rows}, {k, k + steps}});
      step.advance(steps);
    }
    line.advance(rows);
  }
}

// The offsets along the depth repeat with the period of its inner axes, so one table of a few
// periods serves every piece.
template <class Pack>
void pack_gathered(const Scatter& tensor, const Matrix& origin, Span lines, Span depth,
                   bool along_lines, Pack pack) {
  constexpr Index buffer_bytes = 4 << 10, max_lines = 32, max_steps = 256;
  alignas(cache_line) Byte buffer[buffer_bytes];
  Index line_offsets[max_lines], step_offsets[max_steps];
  const Index size = size_of(origin.type);
  const Index most_steps = min(buffer_bytes / (min(lines.size(), max_lines) * size), max_steps);
  int outer_rank = tensor.depth_rank;
  Index period = 1;
  while (outer_rank > 1 &&
         tensor.depth[outer_rank - 1].size <= min(most_steps, depth.size()) / period)
    period *= tensor.depth[--outer_rank].size;
  const Index periods =
      min(min(most_steps, depth.size()) / period, tensor.depth[outer_rank - 1].size);
  Odometer(tensor.depth, tensor.depth_rank, 0).list(step_offsets, periods * period);

  Odometer line(tensor.lines, tensor.line_rank, lines.begin);
  for (Index i = lines.begin, rows; i < lines.end; i += rows) {
    rows = min(lines.end - i, max_lines);
    line.list(line_offsets, rows);
    Odometer outer(tensor.depth, outer_rank, depth.begin / period);
    Index skipped = depth.begin % period;
    for (Index k = depth.begin, steps; k < depth.end; k += steps, skipped = 0) {
      const Index taken = min(periods, outer.run());
      steps = min(depth.end - k, taken * period - skipped);
      const Byte* from = origin.data + outer.offset();
      const Index* offsets = step_offsets + skipped;
      const Matrix copy{buffer, (along_lines ? rows : steps) * size, size, origin.type};
      gather(along_lines ? OffsetTables{from, offsets, line_offsets, steps, rows}
                         : OffsetTables{from, line_offsets, offsets, rows, steps},
             copy);
      pack(along_lines ? copy.transposed() : copy, {{i, i + rows}, {k, k + steps}});
      outer.advance(taken);
    }
  }
}

// Calls pack(matrix, region) for pieces of a tensor's lines x depth, none of which crosses a
// multiple of `panel` lines. A piece is a matrix within the tensor, unless those are so small that
// gathering single elements is quicker. Its copy then runs `along_lines` or along the depth, as the
// packed operand does.
template <class Pack>
void for_each_piece(const Scatter& tensor, const Matrix& origin, Span lines, Span depth,
                    Index panel, bool along_lines, Pack pack) {
  constexpr Index min_piece = 48;
  const Index rows = min(tensor.lines[tensor.line_rank - 1].size, panel);
  const bool gathers = rows * tensor.depth[tensor.depth_rank - 1].size < min_piece;
  for (Index i = lines.begin; i < lines.end; i += panel) {
    const Span some{i, min(i + panel, lines.end)};
    if (gathers)
      pack_gathered(tensor, origin, some, depth, along_lines && some.size() > 1, pack);
    else
      pack_matrices(tensor, origin, some, depth, pack);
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
  for_each_piece(*tensor, x, lines, depth, 64, false, pack);
}

// `b` is depth x columns: B, or the transpose of A.
void pack_panels(const Job& job, const Scatter* tensor, const Packed* prepacked, const Matrix& b,
                 Span depth, Span cols, const Panels& target) {
  if (tensor)
    return for_each_piece(*tensor, b, cols, depth, target.width, true,
                          [&](const Matrix& source, const Region& piece) {
                            const Index col = piece.rows.begin - cols.begin;
                            Panels part = target;
                            part.data += col / target.width * target.stride +
                                         col % target.width * size_of(job.kernels->rhs) +
                                         (piece.cols.begin - depth.begin) * target.row_stride;
                            job.kernels->pack_rhs(source.transposed(), piece.cols.size(),
                                                  piece.rows.size(), part);
                          });
  if (!prepacked)
    return job.kernels->pack_rhs(b.from(depth.begin, cols.begin), depth.size(), cols.size(),
                                 target);
  const Packed& packed = *prepacked;
  GEMMKIT_ASSERT(cols.begin % target.width == 0 && packed.panel_width % target.width == 0);
  Panels panel = target;
  for (Index col = cols.begin; col < cols.end; col += target.width, panel.data += target.stride) {
    if (packed.bits) {
      TileRun run;
      run.b_step = bytes_per_depth(packed);
      run.b_ahead = panel_lookahead;
      run.steps = depth.size();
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
  pack_panels(job, job.scatter_b, job.packed_b, b, depth, cols, target);
}

void pack_lhs_columns(const Job& job, const Matrix& a, Span rows, Span depth,
                      const Panels& target) {
  pack_panels(job, job.scatter_a, job.packed_a, a.transposed(), depth, rows, target);
}

void locate_scales(const Packed& packed, Index k, TileRun& run) {
  run.scales_offset = scales_offset(packed) + k / packed.group * packed.panel_width * 4 -
                      k * bytes_per_depth(packed);
  run.group = packed.group;
  run.first_group = packed.group - k % packed.group;
}

}  // namespace gemmkit
