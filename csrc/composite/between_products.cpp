// A sum has a power of two of lanes, and term i goes to lane i modulo their number. Padding only
// rotates the lanes. They are then folded in half again and again, which adds the same pairs under
// any rotation.
#include "composite/between_products.h"

#include "core/softmax_kernels.h"
#include "route/routes.h"

namespace gemmkit {
namespace {

// What one element costs, in the multiply-adds by which workers are counted.
constexpr double element_work = 32;

// Calls body(item, worker) for each item, of `elements` each.
template <class Body>
void for_each_item(const CompositeHost& host, int workers, Index items, Index elements, Body body) {
  const Index tasks = min<Index>(items, workers);
  if (tasks == 0) return;
  for_each_task(host.executor, workers, tasks, [&](Index task, int worker) {
    CancelPoller poller(host.executor, worker);
    const Span span = part_of(items, 1, tasks, task);
    for (Index item = span.begin; item < span.end && !poller.stops_before(elements); ++item)
      body(item, worker);
  });
}

int workers_for(const CompositeHost& host, Index elements) {
  return useful_workers(host.settings, element_work * double(elements));
}

Matrix row_at(DenseArray array, Index first) {
  const Index size = size_of(array.type);
  return {array.data + first * size, 0, size, array.type};
}

// Lanes are `stride` apart. It overwrites them.
double fold(double* lanes, Index count, Index stride) {
  for (Index half = count / 2; half > 0; half /= 2)
    for (Index lane = 0; lane < half; ++lane) lanes[lane * stride] += lanes[(lane + half) * stride];
  return lanes[0];
}

constexpr Index sum_lanes = 8, sum_cols = 256;

template <class T>
double sum_of_row(const T* terms, Index length) {
  double lanes[sum_lanes] = {};
  const Index whole = round_down(length, sum_lanes);
  for (Index i = 0; i < whole; i += sum_lanes)
    for (Index lane = 0; lane < sum_lanes; ++lane) lanes[lane] += terms[i + lane];
  for (Index lane = 0; lane < sum_lanes; ++lane)
    lanes[lane] += whole + lane < length ? terms[whole + lane] : 0;
  return fold(lanes, sum_lanes, 1);
}

template <class T>
void sum_block(const AxisSum& sum, Index outer, Index col) {
  const auto store = [&](Index offset, double total) {
    const Index place = outer * sum.inner + col + offset;
    if (sum.out.type == DType::f64)
      reinterpret_cast<double*>(sum.out.data)[place] = total / sum.divisor;
    else
      reinterpret_cast<float*>(sum.out.data)[place] = float(total / sum.divisor);
  };
  const T* terms = reinterpret_cast<const T*>(sum.in.data) + outer * sum.length * sum.inner + col;
  if (sum.inner == 1) return store(0, sum_of_row(terms, sum.length));
  const Index cols = min(sum_cols, sum.inner - col);
  double lanes[sum_lanes * sum_cols];
  __builtin_memset(lanes, 0, sum_lanes * cols * sizeof(double));
  for (Index i = 0; i < sum.length; ++i, terms += sum.inner) {
    double* const lane = lanes + i % sum_lanes * cols;
    for (Index j = 0; j < cols; ++j) lane[j] += terms[j];
  }
  for (Index j = 0; j < cols; ++j) store(j, fold(lanes + j, sum_lanes, cols));
}

}  // namespace

Status activate_each(DenseArray in, DenseArray out, Index count, Activation activation,
                     const CompositeHost& host) {
  constexpr Index piece = 2048;
  const Family family = in.type == DType::f64 ? Family::f64 : Family::f32;
  const FamilyKernels& kernels = *host.table().families[static_cast<int>(family)];
  Epilogue epilogue;
  epilogue.activation = activation;
  for_each_item(host, workers_for(host, count), ceil_div(count, piece), piece,
                [&](Index item, int) {
                  const Index length = min(piece, count - item * piece);
                  Matrix values = row_at(in, item * piece);
                  alignas(widest_vector) Byte widened[piece * sizeof(float)];
                  if (is_half(in.type)) {
                    kernels.pack_lhs(values, 1, length, {widened, 0, length, 0});
                    values.data = widened;
                  }
                  Output output = scaled_copy(row_at(out, item * piece));
                  output.epilogue = &epilogue;
                  kernels.finish({values.data, 0, 0, 0, 1, length}, output);
                });
  return Status::ok;
}

Status sum_along_axis(const AxisSum& sum, const CompositeHost& host) {
  const Index blocks = ceil_div(sum.inner, sum_cols);
  const auto add = sum.in.type == DType::f64 ? sum_block<double> : sum_block<float>;
  for_each_item(host, workers_for(host, sum.outer * sum.length * sum.inner), sum.outer * blocks,
                sum.length * min(sum.inner, sum_cols),
                [&](Index item, int) { add(sum, item / blocks, item % blocks * sum_cols); });
  return Status::ok;
}

Status softmax_of_rows(DenseArray in, DenseArray out, Index rows, Index length,
                       const CompositeHost& host) {
  if (length == 0) return Status::ok;
  const FamilyKernels& kernels = *host.table().families[static_cast<int>(Family::f32)];
  const SoftmaxKernels& softmax = *host.table().softmax;
  const Index vectors = ceil_div(length, kernels.lanes);
  const Index stride = round_up(4 * vectors * kernels.lanes, cache_line) + worker_gap;
  const int workers = int(clamp<Index>(rows, 1, workers_for(host, rows * length)));
  Byte* const scratch = host.scratch.reserve(workers * stride);
  if (!scratch) return Status::out_of_memory;

  for_each_item(host, workers, rows, length, [&](Index row, int worker) {
    const SoftmaxBlock block{scratch + worker * stride, vectors, 1};
    kernels.pack_lhs(row_at(in, row * length), 1, length, {block.data, 0, length, 0});
    for (Index i = length; i < vectors * kernels.lanes; ++i)
      __builtin_memcpy(block.data + 4 * i, &hidden_score, 4);
    SoftmaxLanes lanes;
    for (Index lane = 0; lane < kernels.lanes; ++lane) {
      lanes.peaks[lane] = hidden_score;
      lanes.totals[lane] = 0;
      lanes.terms[lane] = 0;
    }
    softmax.score(block, 1, {}, lanes);
    float peak = hidden_score;
    for (Index lane = 0; lane < kernels.lanes; ++lane) peak = max(peak, lanes.peaks[lane]);
    for (Index lane = 0; lane < kernels.lanes; ++lane) lanes.peaks[lane] = peak;
    softmax.exponentiate(block, lanes);
    const double total = fold(lanes.totals, kernels.lanes, 1);
    kernels.finish({block.data, 0, 0, 0, 1, length},
                   scaled_copy(row_at(out, row * length), {1 / total}));
  });
  return Status::ok;
}

}  // namespace gemmkit
