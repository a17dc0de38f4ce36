// Products without a sum: C is only scaled, and passed through the epilogue.
#include "route/routes.h"
#include "route/triangle.h"

namespace gemmkit {

void run_scale(const Job& job, CancelPoller poller) {
  if (job.m == 0 || job.n == 0 || (job.beta.is_one() && !job.epilogue)) return;
  alignas(widest_vector) static constexpr Byte zeros[4096] = {};
  const Index width = sizeof zeros / size_of(job.kernels->accumulator);
  constexpr Index band = 8;
  for (Index index = 0; index < job.products; ++index) {
    Epilogue epilogue;
    Output output = Subproblem(job, job.locate(index)).output_from(0, 0, epilogue);
    output.alpha = {output.from.data ? -0.0 : 0.0};  // Adding -0 changes nothing, not even a -0.
    for (Index row = 0; row < job.m; row += band)
      for (Index col = 0; col < job.n; col += width) {
        const Index rows = min(band, job.m - row), cols = min(width, job.n - col);
        if (poller.stops_before(rows * cols)) return;
        finish_part(*job.kernels, job.c_part, 0, {zeros, 0, row, col, rows, cols}, output);
      }
  }
}

}  // namespace gemmkit
