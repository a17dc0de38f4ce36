#include "composite/network.h"

#include "composite/contraction.h"

namespace gemmkit {
namespace {

// What strict mode takes for the length of each index of the result. A batch of one then loses
// little, since it waits for memory anyway, and a large batch is seldom kept in an intermediate.
constexpr double assumed_length = 256;

int count_of(IndexSet set) { return __builtin_popcountll(set); }

}  // namespace

// Half precision is rounded once, at the end.
Network::Network(const TensorSum& sum)
    : sum_(sum), intermediate_type_(is_half(sum.type) ? DType::f32 : sum.type) {
  IndexSet once = 0, shared = 0;
  for (int i = 0; i < sum.count; ++i) {
    add_factor(*sum.factors[i]);
    shared |= once & nodes_[i].indices;
    once |= nodes_[i].indices;
  }
  // Each factor is first summed over the indices that nothing else has.
  uint8_t node_of[2 * max_factors];
  IndexSet factors[max_factors];
  for (int i = 0; i < sum.count; ++i) {
    factors[i] = nodes_[i].indices & (shared | sum.kept);
    node_of[i] = uint8_t(factors[i] == nodes_[i].indices ? i : add_step(i, none, factors[i]));
  }
  FactorPair order[max_factors];
  if (!sum.order) find_order(factors, order);
  add_products(sum.order ? sum.order : order, node_of);
  last_product_ = root();
  if (is_half(sum.type)) add_step(root(), none, sum.kept);
  if (is_countable()) choose_slices();
}

void Network::add_factor(const NamedTensor& factor) {
  NetworkNode& node = nodes_[node_count_++];
  node.indices = factor.index_set();
  node.first = node.second = node.reader = none;
  // An index that is broadcast counts as outermost.
  const auto step_of = [&](int index) {
    return factor.stride(index) ? magnitude(factor.stride(index)) : largest_index;
  };
  int rank = 0;
  for (IndexSet left = node.indices; left; left &= left - 1) {
    const int index = lowest_index(left);
    int place = rank++;
    for (; place > 0 && step_of(node.axes[place - 1]) < step_of(index); --place)
      node.axes[place] = node.axes[place - 1];
    node.axes[place] = uint8_t(index);
  }
}

int Network::add_step(int first, int second, IndexSet kept) {
  const int node = node_count_++;
  NetworkNode& step = nodes_[node];
  step.indices = kept;
  step.first = uint8_t(first);
  step.second = uint8_t(second);
  step.reader = none;
  nodes_[first].reader = uint8_t(node);
  if (second != none) nodes_[second].reader = uint8_t(node);
  largest_step_ = max(largest_step_, elements(all_indices(step)));
  lay_out(step);
  return node;
}

// As a stack of matrices, whose axes follow those of the tensors that it is made of. Its innermost
// axis is the larger tensor's if it has that one, so that both are read and written in runs.
void Network::lay_out(NetworkNode& step) const {
  int large = step.first, small = step.second;
  if (small != none && elements(indices_of(small)) >= elements(indices_of(large)))
    swap(large, small);
  const IndexSet in_large = indices_of(large), in_small = indices_of(small);
  int rank = 0;
  const auto append = [&](int source, IndexSet wanted) {
    for (int axis = 0; axis < count_of(indices_of(source)); ++axis)
      if (const uint8_t index = nodes_[source].axes[axis]; has_index(wanted & step.indices, index))
        step.axes[rank++] = index;
  };
  const IndexSet innermost =
      in_large ? only(nodes_[large].axes[count_of(in_large) - 1]) & step.indices : 0;
  if (!(innermost & in_small)) append(large, in_small);
  if (innermost) append(small, ~in_large);
  append(large, ~in_small);
  if (!innermost) append(small, ~in_large);
  if (innermost & in_small) append(large, in_small);
}

// In strict mode the order, and so the bits, must not depend on a batch: neither on the lengths of
// the result's indices, nor on how many of them an ellipsis stands for.
void Network::find_order(const IndexSet* factors, FactorPair* order) const {
  IndexSet sets[max_factors], used = 0, kept = sum_.kept;
  for (int i = 0; i < sum_.count; ++i) used |= sets[i] = factors[i];
  if (sum_.is_strict && sum_.with_ellipsis) {
    // Without the ellipsis's, there are no more indices than letters, so one bit is free.
    const IndexSet batch = only(lowest_index(~used | sum_.ellipsis));
    for (int i = 0; i < sum_.count; ++i)
      sets[i] = (sets[i] & ~sum_.ellipsis) | (sum_.with_ellipsis >> i & 1 ? batch : 0);
    kept = (kept & ~sum_.ellipsis) | batch;
  }
  double lengths[max_indices];
  for (IndexSet left = used | kept; left; left &= left - 1) {
    const int index = lowest_index(left);
    const bool is_assumed = sum_.is_strict && has_index(kept, index);
    lengths[index] = is_assumed ? assumed_length : double(sum_.lengths[index]);
  }
  choose_order(sets, sum_.count, kept, lengths, order);
}

// `node_of` has the node for each number of the order.
void Network::add_products(const FactorPair* order, uint8_t* node_of) {
  for (int pair = 0; pair < sum_.count - 1; ++pair) {
    const int first = node_of[order[pair].first], second = node_of[order[pair].second];
    IndexSet needed = sum_.kept;
    for (int other = 0; other < node_count_; ++other)
      if (nodes_[other].reader == none && other != first && other != second)
        needed |= nodes_[other].indices;
    const IndexSet kept = (indices_of(first) | indices_of(second)) & needed;
    node_of[sum_.count + pair] = uint8_t(add_step(first, second, kept));
  }
}

bool Network::is_sliced() const {
  for (int node = sum_.count; node < node_count_; ++node)
    if (nodes_[node].looped) return true;
  return false;
}

// Of the node's own indices only.
void Network::find_strides(int node, Index* strides) const {
  const NetworkNode& own = nodes_[node];
  const NamedTensor* tensor = is_factor(node)  ? sum_.factors[node]
                              : node == root() ? result_
                                               : nullptr;
  Index dense = size_of(intermediate_type_);
  for (int axis = count_of(own.indices); axis-- > 0;) {
    const int index = own.axes[axis];
    strides[index] = tensor ? tensor->stride(index) : dense;
    if (!tensor) dense *= slice_length(own.reader, index);
  }
}

NamedTensor Network::last_factor(int which, intptr_t* shape, intptr_t* strides) const {
  const int node = which == 0 ? nodes_[last_product_].first : nodes_[last_product_].second;
  if (is_factor(node)) return *sum_.factors[node];
  NamedTensor tensor{nullptr, intermediate_type_, count_of(indices_of(node)), shape, strides, {}};
  Index by_index[max_indices];
  find_strides(node, by_index);
  for (int axis = 0; axis < tensor.rank; ++axis) {
    const uint8_t index = tensor.indices[axis] = nodes_[node].axes[axis];
    shape[axis] = intptr_t(sum_.lengths[index]);
    strides[axis] = intptr_t(by_index[index]);
  }
  return tensor;
}

void Network::view(int node, NodeView& view) const {
  static constexpr Byte one = 1;
  if (node == none) {
    view.corner = {const_cast<Byte*>(&one), 0, 0, DType::boolean};
    return;
  }
  const NetworkNode& own = nodes_[node];
  const bool is_intermediate = !is_factor(node) && node != root();
  if (is_intermediate)
    view.corner = {memory_ + arena_offsets_[own.arena] + own.offset, 0, 0, intermediate_type_};
  else
    view.corner = (is_factor(node) ? sum_.factors[node] : result_)->corner();
  find_strides(node, view.strides);
  for (IndexSet left = own.indices; left; left &= left - 1) {
    const int index = lowest_index(left);
    // Slices start at multiples of their length, and an intermediate holds just one of its
    // reader's.
    const int bits = is_intermediate ? nodes_[own.reader].slice_bits[index] : whole;
    view.corner.data += (begin_[index] & ((Index{1} << bits) - 1)) * view.strides[index];
  }
}

Status Network::evaluate(const NamedTensor& result, Byte* memory, Multiply multiply) {
  result_ = &result;
  memory_ = memory;
  for (Index& begin : begin_) begin = 0;
  for (int node = 0; node < node_count_; ++node) nodes_[node].is_current = false;
  return loop(root(), nodes_[root()].looped, multiply);
}

// Runs a step's loops over the indices that are `left`: the kept ones outside, and then the summed
// ones, in the order of the sum.
Status Network::loop(int node, IndexSet left, Multiply multiply) {
  const NetworkNode& step = nodes_[node];
  if (!left) {
    const uint8_t inputs[] = {step.first, step.second};
    for (const int input : inputs) {
      if (input == none || is_factor(input)) continue;
      if (nodes_[input].is_reused && nodes_[input].is_current) continue;
      if (const Status status = loop(input, nodes_[input].looped, multiply); status != Status::ok)
        return status;
      nodes_[input].is_current = true;
    }
    return multiply_slice(node, multiply);
  }
  const int index = lowest_index(left & step.indices ? left & step.indices : left);
  const auto move_to = [&](Index begin) {
    if (begin == begin_[index]) return;
    begin_[index] = begin;
    // A step comes after all that it is made of.
    for (int other = sum_.count; other < node; ++other)
      if (has_index(nodes_[other].indices, index)) nodes_[other].is_current = false;
  };
  const Index first = begin_[index];
  const Index end = first + min(slice_length(step.reader, index), sum_.lengths[index] - first);
  for (Index begin = first; begin < end; begin += slice_length(node, index)) {
    move_to(begin);
    if (const Status status = loop(node, left ^ only(index), multiply); status != Status::ok)
      return status;
  }
  move_to(first);
  return Status::ok;
}

// Not inlined, so that the recursion above has small frames.
[[gnu::noinline]] Status Network::multiply_slice(int node, Multiply multiply) const {
  const NetworkNode& step = nodes_[node];
  NodeView a, b, c;
  view(step.first, a);
  view(step.second, b);
  view(node, c);
  Contraction product(a.corner, b.corner, c.corner);
  bool continues_sum = false;
  for (IndexSet left = all_indices(step); left; left &= left - 1) {
    const int index = lowest_index(left);
    const Index length = min(slice_length(node, index), sum_.lengths[index] - begin_[index]);
    const Index in_a = has_index(indices_of(step.first), index) ? a.strides[index] : 0;
    const Index in_b = has_index(indices_of(step.second), index) ? b.strides[index] : 0;
    if (has_index(step.indices, index)) {
      product.keep(length, in_a, in_b, c.strides[index]);
    } else {
      product.sum_over(length, in_a, in_b);
      continues_sum |= begin_[index] > 0;
    }
  }
  Problem& problem = product.lower(sum_.is_strict);
  if (continues_sum) problem.beta = {1};
  return multiply(problem);
}

}  // namespace gemmkit
