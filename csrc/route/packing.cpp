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

}  // namespace

void pack_lhs_block(const Job& job, const Matrix& a, Span rows, Span depth, Byte* target,
                    Index target_row) {
  const auto pack = [&](const Matrix& source, Index row, Index count) {
    job.kernels->pack_lhs(source, count, depth.size(),
                          {target + (row - rows.begin) * target_row, target_row, depth.size(), 0});
  };
  if (!job.packed_a) return pack(a.from(rows.begin, depth.begin), rows.begin, rows.size());
  const Packed& packed = *job.packed_a;
  if (!has_plain_panels(packed)) return decode_lhs(job, rows, depth, target, target_row);
  for (Index row = rows.begin, count; row < rows.end; row += count) {
    count = min(rows.end - row, packed.panel_width - row % packed.panel_width);
    pack(panel_matrix(packed, depth.begin, row).transposed(), row, count);
  }
}

void pack_rhs_block(const Job& job, const Matrix& b, Span depth, Span cols, const Panels& target) {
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
      job.tiles_for(b, &packed)->expand(run, panel.data);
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
