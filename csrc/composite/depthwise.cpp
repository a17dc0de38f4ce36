// With a stride of 1, a tap moves the whole padded channel by a fixed distance. So its pixels are
// one long row of B, whose steps are the taps along the last axis. Sums that fall on the padding
// are dropped.
#include "composite/depthwise.h"

#include "route/sweep.h"

namespace gemmkit {
namespace {

constexpr Index max_padded_pixels = 1 << 15;  // So that the copy and its sums stay in L2.

Index padded_size(const ConvolutionAxis& axis) {
  return max(axis.padding + axis.inputs, axis.outputs + (axis.taps - 1) * axis.dilation);
}

class PaddedChannel {
 public:
  PaddedChannel(const ConvolutionProblem& problem, const FamilyKernels& kernels)
      : p_(problem), kernels_(kernels) {}

  Index scratch_bytes() const { return 3 * area_bytes_; }
  Index work() const { return p_.filters * pixels_ * z_.taps * y_.taps * x_.taps; }

  void use(Byte* scratch) {
    copy_ = scratch;
    __builtin_memset(copy_, 0, area_bytes_);
  }

  void convolve(Index sample, Index group) const {
    const Index corner = z_.padding * slice_ + y_.padding * row_ + x_.padding * size_;
    for (Index z = 0; z < z_.inputs; ++z) {
      const Matrix slice{p_.image.at(sample, group) + z * z_.input_step, y_.input_step,
                         x_.input_step, p_.image.type};
      kernels_.pack_rhs(slice, y_.inputs, x_.inputs,
                        {copy_ + corner + z * slice_, row_, x_.inputs, 0});
    }
    for (Index filter = group * p_.filters; filter < (group + 1) * p_.filters; ++filter) {
      multiply(filter);
      store(sample, filter);
    }
  }

 private:
  Byte* sums() const { return copy_ + area_bytes_; }

  void multiply(Index filter) const {
    const Index lines = z_.taps * y_.taps;
    const Output output = scaled_copy({sums(), 0, size_, kernels_.accumulator});
    Sweep sweep(Problem{}, kernels_, kernels_.tiles, tile_cols_);
    TileRun& run = sweep.run;
    run.a_row = 0;
    run.a_step = size_;
    run.b_step = x_.dilation * size_;
    run.steps = x_.taps;
    for (Index line = 0; line < lines; ++line) {
      run.partial_sums = sums() + area_bytes_;
      run.resume = line > 0;
      run.suspend = line + 1 < lines;
      const Index shift =
          line / y_.taps * z_.dilation * slice_ + line % y_.taps * y_.dilation * row_;
      sweep.along(p_.weights.at(filter, line * x_.taps), copy_ + shift, tile_cols_ * size_, 0, 0, 1,
                  pixels_, output);
    }
  }

  void store(Index sample, Index filter) const {
    Epilogue epilogue;
    if (p_.bias.data) epilogue.bias = {p_.bias.at(filter, 0), 0, 0, p_.bias.type};
    for (Index z = 0; z < z_.outputs; ++z) {
      Output output = scaled_copy({p_.out.at(sample, filter) + z * z_.output_step, y_.output_step,
                                   x_.output_step, p_.out.type});
      if (p_.bias.data) output.epilogue = &epilogue;
      kernels_.finish({sums() + z * slice_, row_, 0, 0, y_.outputs, x_.outputs}, output);
    }
  }

  const ConvolutionProblem& p_;
  const FamilyKernels& kernels_;
  const ConvolutionAxis &z_ = p_.axes[0], &y_ = p_.axes[1], &x_ = p_.axes[2];
  const Index size_ = size_of(kernels_.accumulator);
  const Index tile_cols_ = kernels_.lanes * kernels_.tiles.vectors;
  const Index row_ = padded_size(x_) * size_, slice_ = padded_size(y_) * row_;  // In bytes.
  const Index area_bytes_ = round_up(padded_size(z_) * slice_, widest_vector);
  const Index pixels_ = ((z_.outputs - 1) * slice_ + (y_.outputs - 1) * row_) / size_ + x_.outputs;
  Byte* copy_ = nullptr;
};

}  // namespace

bool suits_depthwise(const ConvolutionProblem& p) {
  Index taps = 1;
  Index pixels = 1;
  for (const ConvolutionAxis& axis : p.axes) {
    if (axis.stride != 1 || axis.padding < 0) return false;
    taps *= axis.taps;
    pixels = saturating_product(pixels, padded_size(axis));
  }
  // From about four filters on, a tile of several rows repays the packing.
  return p.channels == 1 && p.filters < 4 && taps <= strict_kc && pixels <= max_padded_pixels;
}

Status convolve_depthwise(const ConvolutionProblem& p, const CompositeHost& host) {
  constexpr double slowness = 4;  // Of a tile of one row, which loads for each multiply-add.
  const PaddedChannel model(p, kernels_for(p, host));
  const Index channels = p.samples * p.groups;
  const double work = slowness * double(channels) * double(model.work());
  const int workers = int(min<Index>(useful_workers(host.settings, work), channels));
  const Index stride = model.scratch_bytes() + worker_gap;
  Byte* const scratch = host.scratch.reserve(workers * stride);
  if (!scratch) return Status::out_of_memory;
  for_each_task(host.executor, workers, workers, [&](Index task, int worker) {
    CancelPoller poller(host.executor, worker);
    PaddedChannel channel = model;
    channel.use(scratch + worker * stride);
    const Span span = part_of(channels, 1, workers, task);
    for (Index i = span.begin; i < span.end && !poller.stops_before(model.work()); ++i)
      channel.convolve(i / p.groups, i % p.groups);
  });
  return Status::ok;
}

}  // namespace gemmkit
