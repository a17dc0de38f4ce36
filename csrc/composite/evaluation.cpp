#include "composite/evaluation.h"

#include "composite/contraction.h"
#include "route/gather.h"

namespace gemmkit {

// One thread's place in the loops of a Network.
class Evaluation {
 public:
  using Multiply = FunctionRef<Status, const Problem&>;

  // Without `memory` it reads and writes nothing itself, and its Problems can only be planned.
  Evaluation(const Network& network, const NamedTensor& result, Byte* memory, Multiply multiply)
      : net_(network), result_(result), memory_(memory), multiply_(multiply) {}

  static double cost_of(const Network& network) { return network.cost_; }

  Index count_parts() const {
    Index parts = 1;
    for (IndexSet left = net_.parted_; left; left &= left - 1)
      parts *= parts_along(lowest_index(left));
    return parts;
  }

  // A Network without parts is its own part 0.
  Status run_part(Index part) {
    const NetworkNode& root = net_.nodes_[net_.root()];
    for (int axis = count_indices(root.indices); axis-- > 0;) {
      const int index = root.axes[axis];
      if (!has_index(net_.parted_, index)) continue;
      move_to(index, part % parts_along(index) * net_.slice_length(net_.root(), index));
      part /= parts_along(index);
    }
    return loop(net_.root(), root.looped & ~net_.parted_);
  }

 private:
  using NetworkNode = Network::NetworkNode;

  // Where a node lies in memory, from the corner of the present slice on.
  struct NodeView {
    Matrix corner;
    Index strides[max_indices];
  };

  Index parts_along(int index) const {
    return ceil_div(net_.sum_.lengths[index], net_.slice_length(net_.root(), index));
  }
  Index present_length(int step, int index) const {
    return min(net_.slice_length(step, index), net_.sum_.lengths[index] - begin_[index]);
  }

  void move_to(int index, Index begin) {
    if (begin == begin_[index]) return;
    begin_[index] = begin;
    for (int node = net_.sum_.count; node < net_.node_count_; ++node)
      if (has_index(net_.indices_of(node), index)) is_current_[node] = false;
  }

  // Runs a step's loops over the indices that are `left`: the kept ones outside, and then the
  // summed ones, in the order of the sum.
  Status loop(int node, IndexSet left) {
    const NetworkNode& step = net_.nodes_[node];
    if (!left) return run_slice(node);
    const int index = lowest_index(left & step.indices ? left & step.indices : left);
    const Index first = begin_[index], end = first + present_length(step.reader, index);
    for (Index begin = first; begin < end; begin += net_.slice_length(node, index)) {
      move_to(index, begin);
      if (const Status status = loop(node, left ^ only(index)); status != Status::ok) return status;
    }
    move_to(index, first);
    return Status::ok;
  }

  Status run_slice(int node) {
    const NetworkNode& step = net_.nodes_[node];
    const uint8_t inputs[] = {step.first, step.second};
    for (const int input : inputs) {
      if (!net_.is_step(input) || (net_.nodes_[input].is_reused && is_current_[input])) continue;
      if (const Status status = loop(input, net_.nodes_[input].looped); status != Status::ok)
        return status;
      is_current_[input] = true;
    }
    if (!step.is_copy) return multiply_slice(node);
    if (memory_) copy_slice(node);
    return Status::ok;
  }

  void view(int node, NodeView& view) const {
    static constexpr Byte one = 1;
    if (node == Network::none) {
      view.corner = {const_cast<Byte*>(&one), 0, 0, DType::boolean};
      return;
    }
    const NetworkNode& own = net_.nodes_[node];
    const bool is_result = node == net_.root(), is_intermediate = net_.is_step(node) && !is_result;
    if (!is_result) net_.find_strides(node, view.strides);
    Index offset = is_intermediate ? net_.arena_offsets_[own.arena] + own.offset : 0;
    for (IndexSet left = own.indices; left; left &= left - 1) {
      const int index = lowest_index(left);
      if (is_result) view.strides[index] = result_.stride(index);
      // Slices start at multiples of their length, and an intermediate holds one of its reader's.
      const int bits = is_intermediate ? net_.nodes_[own.reader].slice_bits[index] : Network::whole;
      offset += (begin_[index] & ((Index{1} << bits) - 1)) * view.strides[index];
    }
    if (is_intermediate)
      view.corner = {memory_ ? memory_ + offset : nullptr, 0, 0, own.type};
    else
      view.corner = moved((is_result ? result_ : *net_.sum_.factors[node]).corner(), offset);
  }

  // This and the next are not inlined, so that the recursion above has small frames.
  [[gnu::noinline]] Status multiply_slice(int node) const {
    const NetworkNode& step = net_.nodes_[node];
    NodeView a, b, c;
    view(step.first, a);
    view(step.second, b);
    view(node, c);
    Contraction product(a.corner, b.corner, c.corner);
    bool continues_sum = false;
    for (IndexSet left = net_.all_indices(step); left; left &= left - 1) {
      const int index = lowest_index(left);
      const Index in_a = has_index(net_.indices_of(step.first), index) ? a.strides[index] : 0;
      const Index in_b = has_index(net_.indices_of(step.second), index) ? b.strides[index] : 0;
      if (has_index(step.indices, index)) {
        product.keep(present_length(node, index), in_a, in_b, c.strides[index]);
      } else {
        product.sum_over(present_length(node, index), in_a, in_b);
        continues_sum |= begin_[index] > 0;
      }
    }
    Problem& problem = product.lower(net_.sum_.is_strict);
    if (continues_sum) problem.beta = {1};
    return multiply_(problem);
  }

  // One table of offsets serves for the inner axes, which are contiguous in the copy.
  [[gnu::noinline]] void copy_slice(int node) const {
    constexpr Index max_rows = 64;
    const NetworkNode& step = net_.nodes_[node];
    NodeView from, to;
    view(step.first, from);
    view(node, to);
    // The first axis stands in for the outer ones if there is none.
    Scatter::Dimension read[max_indices + 1] = {{1, 0}}, written[max_indices + 1] = {{1, 0}};
    int rank = 1;
    for (int axis = 0; axis < count_indices(step.indices); ++axis) {
      const int index = step.axes[axis];
      if (present_length(node, index) == 1) continue;
      read[rank] = {present_length(node, index), from.strides[index]};
      written[rank++] = {present_length(node, index), to.strides[index]};
    }
    int outer = rank;
    Index cols = 1, rows = 1;
    // Much less than a slice, so that listing the offsets takes little of the time.
    while (outer > 1 && written[outer - 1].stride == cols * size_of(step.type) &&
           cols * written[outer - 1].size <= Network::max_copied && cols < max_rows)
      cols *= written[--outer].size;
    for (int axis = 0; axis < outer; ++axis) rows *= written[axis].size;

    Index row_offsets[max_rows], col_offsets[Network::max_copied] = {};
    if (outer < rank) Odometer(read + outer, rank - outer, 0).list(col_offsets, cols);
    Odometer source(read, outer, 0), target(written, outer, 0);
    for (Index done = 0, count; done < rows; done += count) {
      count = min(target.run(), max_rows);
      source.list(row_offsets, count);
      gather({from.corner.data, row_offsets, col_offsets, count, cols},
             {to.corner.data + target.offset(), written[outer - 1].stride, 0, step.type});
      target.advance(count);
    }
  }

  const Network& net_;
  const NamedTensor& result_;
  Byte* const memory_;
  const Multiply multiply_;
  Index begin_[max_indices] = {};             // Where the present slice of each index starts.
  bool is_current_[Network::max_nodes] = {};  // Whether a node holds that slice.
};

Status evaluate(const Network& network, const NamedTensor& result, Byte* memory,
                FunctionRef<Status, const Problem&> multiply) {
  return Evaluation(network, result, memory, multiply).run_part(0);
}

Status evaluate_parts(const Network& network, const NamedTensor& result,
                      const CompositeHost& host) {
  Settings alone = host.settings;
  alone.threads = 1;
  // Two addresses that happen to be equal must not give one part a Plan that was not rehearsed.
  const auto plan_alone = [&](Problem problem, Plan& plan) {
    Byte places[2];
    problem.a.data = &places[0];
    problem.b.data = &places[1];
    return make_plan(problem, host.machine, alone, plan);
  };
  // Everything that can fail comes before the first write. Every part is like the first or the
  // last.
  Index product_bytes = 0;
  const auto measure = [&](const Problem& problem) {
    Plan plan;
    const Status status = plan_alone(problem, plan);
    if (status == Status::ok) product_bytes = max(product_bytes, plan.scratch_bytes());
    return status;
  };
  Evaluation rehearsal(network, result, nullptr, measure);
  const Index parts = rehearsal.count_parts();
  if (const Status status = rehearsal.run_part(0); status != Status::ok) return status;
  if (const Status status = rehearsal.run_part(parts - 1); status != Status::ok) return status;

  const Index each = network.bytes() + product_bytes + worker_gap;
  int workers = int(min<Index>(useful_workers(host.settings, Evaluation::cost_of(network)), parts));
  Byte* memory = host.scratch.reserve(workers * each);
  if (!memory) {
    workers = 1;
    if (!(memory = host.scratch.reserve(each))) return Status::out_of_memory;
  }
  const Index tasks = workers == 1 ? 1 : min<Index>(parts, 4 * workers);
  for_each_task(host.executor, workers, tasks, [&](Index task, int worker) {
    Byte* const own = memory + worker * each;
    LoneWorker lone(&host.executor, worker, own + network.bytes());
    const auto multiply_alone = [&](const Problem& problem) {
      Plan plan;
      plan_alone(problem, plan);
      return execute(problem, plan, host.machine, lone, lone);
    };
    Evaluation evaluation(network, result, own, multiply_alone);
    const Span some = part_of(parts, 1, tasks, task);
    for (Index part = some.begin; part < some.end && !lone.wants_stop(0); ++part)
      evaluation.run_part(part);
  });
  return Status::ok;
}

}  // namespace gemmkit
