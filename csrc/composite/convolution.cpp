// C has a row for each filter and a column for each pixel of each sample. A task packs a chunk of
// its columns' patches, passes its filters over that, and keeps its sums in scratch until the end.
#include "composite/convolution.h"

#include "composite/depthwise.h"
#include "route/sweep.h"

namespace gemmkit {
namespace {

constexpr Index max_task_cols = 256;
constexpr Index max_task_sums = 256 << 10;  // In bytes, so that they stay in L2 beside the panels.

bool is_pointwise(const ConvolutionAxis& axis) {
  return axis.taps == 1 && axis.stride == 1 && axis.padding == 0 && axis.inputs == axis.outputs;
}

// Without neighbours, the rows of an image are one long row.
void merge_pointwise_axes(ConvolutionAxis (&axes)[3]) {
  ConvolutionAxis& inner = axes[2];
  for (int level = 1; level >= 0; --level) {
    ConvolutionAxis& outer = axes[level];
    if (!is_pointwise(inner) || !is_pointwise(outer) ||
        outer.input_step != inner.inputs * inner.input_step ||
        outer.output_step != inner.outputs * inner.output_step)
      return;
    inner.inputs *= outer.inputs;
    inner.outputs = inner.inputs;
    outer = {};
  }
}

// The least i, from 0 on, with i * step >= bound.
Index first_at_least(Index bound, Index step) { return bound <= 0 ? 0 : ceil_div(bound, step); }

struct ConvolutionPlan {
  ConvolutionPlan(const ConvolutionProblem& problem, const CompositeHost& host)
      : p(problem), kernels(kernels_for(problem, host)) {
    const double work = double(p.groups * p.filters) * double(cols) * double(depth);
    workers = useful_workers(host.settings, work);
    // The groups of a depthwise convolution are so shallow that several are packed together.
    group_tasks = ceil_div(p.groups, max<Index>(strict_kc / depth, 1));
    const Index panels = ceil_div(cols, tile_cols);
    const Index wanted = workers > 1 ? 4 * workers : 1;
    const Index task_panels =
        clamp<Index>(panels * group_tasks / wanted, 1, max_task_cols / tile_cols);
    col_tasks = ceil_div(panels, task_panels);
    sums_row = task_panels * panel_row + cache_line;
    row_tasks = ceil_div(p.filters, max_task_sums / (task_panels * panel_row));
    // Tasks that share columns each pack them, so the filters are cut only to even out the work.
    while (tasks() < wanted && tasks() % workers != 0 && row_tasks * tile_cols < p.filters)
      ++row_tasks;
    panel_bytes = strict_kc * panel_row;
    sums = task_panels * panel_bytes;
    worker_bytes = sums + round_up(ceil_div(p.filters, row_tasks), tile_rows) * sums_row;
  }

  Index tasks() const { return group_tasks * col_tasks * row_tasks; }

  const ConvolutionProblem& p;
  const FamilyKernels& kernels;
  const Index size = size_of(kernels.accumulator);
  const Index tile_cols = kernels.lanes * kernels.tiles.vectors;
  const Index tile_rows = kernels.tiles.rows[kernels.tiles.vectors];
  const Index panel_row = tile_cols * size;
  const Index taps = p.axes[0].taps * p.axes[1].taps * p.axes[2].taps;
  const Index depth = p.channels * taps;
  const Index cols = p.samples * p.axes[0].outputs * p.axes[1].outputs * p.axes[2].outputs;
  int workers;
  Index group_tasks, col_tasks, row_tasks;
  Index panel_bytes, sums, sums_row, worker_bytes;
};

class ConvolutionTask {
 public:
  ConvolutionTask(const ConvolutionPlan& plan, Index task, Byte* scratch)
      : plan_(plan),
        scratch_(scratch),
        filters_(part_of(p_.filters, plan.tile_rows, plan.row_tasks, task % plan.row_tasks)),
        cols_(part_of(plan.cols, plan.kernels.lanes, plan.col_tasks,
                      task / plan.row_tasks % plan.col_tasks)),
        groups_(part_of(p_.groups, 1, plan.group_tasks, task / plan.row_tasks / plan.col_tasks)) {
    find_runs();
  }

  void run(CancelPoller& poller) const {
    const Index depth = plan_.depth;
    if (filters_.size() == 0) return;
    for (Index k = 0; k < depth; k += strict_kc) {
      const Index steps = min(strict_kc, depth - k);
      if (poller.stops_before(groups_.size() * filters_.size() * cols_.size() * steps)) return;
      pack_patches({groups_.begin * depth + k, (groups_.end - 1) * depth + k + steps});
      for (Index group = groups_.begin; group < groups_.end; ++group) {
        multiply(group, {k, k + steps});
        if (k + steps == depth) store(group);
      }
    }
  }

 private:
  // Pixels that lie side by side in one row of the output and in one panel.
  struct PixelRun {
    Index col, count;  // Among the task's columns.
    Index sample, position[3];
    Byte* packed;
  };

  void find_runs() {
    for (Index col = 0; col < cols_.size(); col += runs_[run_count_++].count) {
      PixelRun& run = runs_[run_count_];
      run.col = col;
      run.sample = cols_.begin + col;
      for (int level = 2; level >= 0; --level) {
        run.position[level] = run.sample % p_.axes[level].outputs;
        run.sample /= p_.axes[level].outputs;
      }
      const Index in_panel = col % plan_.tile_cols;
      run.count = min(min(cols_.size() - col, plan_.tile_cols - in_panel),
                      p_.axes[2].outputs - run.position[2]);
      run.packed = scratch_ + col / plan_.tile_cols * plan_.panel_bytes + in_panel * plan_.size;
    }
  }

  // `rows` of B count on through the groups. For one tap, the channels of a run are a strided
  // matrix in the image, which the usual kernel packs.
  void pack_patches(Span rows) const {
    if (reaches_outside())
      for (Index col = 0; col < cols_.size(); col += plan_.tile_cols)
        __builtin_memset(scratch_ + col / plan_.tile_cols * plan_.panel_bytes, 0,
                         rows.size() * plan_.panel_row);
    for (Index row = rows.begin; row < min(rows.end, rows.begin + plan_.taps); ++row) {
      Index shifts[3];
      Index tap = row % plan_.taps;
      for (int level = 2; level >= 0; --level) {
        const ConvolutionAxis& axis = p_.axes[level];
        shifts[level] = tap % axis.taps * axis.dilation - axis.padding;
        tap /= axis.taps;
      }
      pack_tap(shifts, row / plan_.taps, ceil_div(rows.end - row, plan_.taps),
               (row - rows.begin) * plan_.panel_row);
    }
  }

  bool reaches_outside() const {
    for (const ConvolutionAxis& axis : p_.axes) {
      const Index last = (axis.outputs - 1) * axis.stride + (axis.taps - 1) * axis.dilation;
      if (axis.padding > 0 || last - axis.padding >= axis.inputs) return true;
    }
    return false;
  }

  void pack_tap(const Index (&shifts)[3], Index channel, Index channels, Index offset) const {
    const ConvolutionAxis& inner = p_.axes[2];
    const Span inside{first_at_least(-shifts[2], inner.stride),
                      first_at_least(inner.inputs - shifts[2], inner.stride)};
    for (const PixelRun* run = runs_; run < runs_ + run_count_; ++run) {
      const Span part{max(run->position[2], inside.begin),
                      min(run->position[2] + run->count, inside.end)};
      bool is_inside = part.size() > 0;
      Index pixel = (part.begin * inner.stride + shifts[2]) * inner.input_step;
      for (int level = 0; level < 2; ++level) {
        const ConvolutionAxis& axis = p_.axes[level];
        const Index input = run->position[level] * axis.stride + shifts[level];
        is_inside &= 0 <= input && input < axis.inputs;
        pixel += input * axis.input_step;
      }
      if (!is_inside) continue;
      const Matrix source{p_.image.at(run->sample, channel) + pixel, p_.image.col_stride,
                          inner.stride * inner.input_step, p_.image.type};
      Byte* const target = run->packed + offset + (part.begin - run->position[2]) * plan_.size;
      plan_.kernels.pack_rhs(source, channels, part.size(),
                             {target, plan_.taps * plan_.panel_row, part.size(), 0});
    }
  }

  Matrix sums() const {
    return {scratch_ + plan_.sums, plan_.sums_row, plan_.size, plan_.kernels.accumulator};
  }

  void multiply(Index group, Span chunk) const {
    const Matrix weights = p_.weights.from(group * p_.filters + filters_.begin, chunk.begin);
    Output output = scaled_copy(sums());
    if (chunk.begin > 0) {
      output.from = output.to;
      output.beta = {1};
    }
    Sweep sweep(Problem{}, plan_.kernels, plan_.kernels.tiles, plan_.tile_cols);
    sweep.run.a_row = weights.row_stride;
    sweep.run.a_step = weights.col_stride;
    sweep.run.b_step = plan_.panel_row;
    sweep.run.steps = chunk.size();
    const Byte* panel = scratch_ + (group - groups_.begin) * plan_.depth * plan_.panel_row;
    for (Index col = 0; col < cols_.size(); col += plan_.tile_cols, panel += plan_.panel_bytes)
      sweep.down(weights.data, panel, 0, col, filters_.size(),
                 min(plan_.tile_cols, cols_.size() - col), output);
  }

  Index offset_in_output(const PixelRun& run) const {
    Index offset = run.sample * p_.out.row_stride;
    for (int level = 0; level < 3; ++level)
      offset += run.position[level] * p_.axes[level].output_step;
    return offset;
  }

  void store(Index group) const {
    const Index filter = group * p_.filters + filters_.begin;
    const Index step = p_.axes[2].output_step;
    Epilogue epilogue;
    if (p_.bias.data) epilogue.bias = p_.bias.from(filter, 0);
    for (int next = 0; next < run_count_;) {
      const Index col = runs_[next].col;
      const Index offset = offset_in_output(runs_[next]);
      Index count = 0;
      while (next < run_count_ && offset_in_output(runs_[next]) == offset + count * step)
        count += runs_[next++].count;
      Output output =
          scaled_copy({p_.out.at(0, filter) + offset, p_.out.col_stride, step, p_.out.type});
      if (p_.bias.data) output.epilogue = &epilogue;
      plan_.kernels.finish({sums().at(0, col), plan_.sums_row, 0, 0, filters_.size(), count},
                           output);
    }
  }

  const ConvolutionPlan& plan_;
  const ConvolutionProblem& p_ = plan_.p;
  Byte* const scratch_;
  const Span filters_, cols_, groups_;
  PixelRun runs_[max_task_cols];
  int run_count_ = 0;
};

}  // namespace

Status convolve(ConvolutionProblem p, const CompositeHost& host) {
  if (p.samples == 0 || p.axes[0].outputs * p.axes[1].outputs * p.axes[2].outputs == 0)
    return Status::ok;
  merge_pointwise_axes(p.axes);
  if (suits_depthwise(p)) return convolve_depthwise(p, host);
  const ConvolutionPlan plan(p, host);
  const Index stride = round_up(plan.worker_bytes, cache_line) + worker_gap;
  Byte* const scratch = host.scratch.reserve(plan.workers * stride);
  if (!scratch) return Status::out_of_memory;
  for_each_task(host.executor, plan.workers, plan.tasks(), [&](Index task, int worker) {
    CancelPoller poller(host.executor, worker);
    ConvolutionTask(plan, task, scratch + worker * stride).run(poller);
  });
  return Status::ok;
}

}  // namespace gemmkit
