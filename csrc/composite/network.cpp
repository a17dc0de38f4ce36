#include "composite/network.h"

#include "core/problem.h"

namespace gemmkit {
namespace {

// What strict mode takes for the length of each index of the result. A batch of one then loses
// little, since it waits for memory anyway, and a large batch is seldom kept in an intermediate.
constexpr double assumed_length = 256;

// A product with no more rows or columns than these uses each element of its larger operand too
// seldom to pay for gathering it.
constexpr double few_lines = 4;
// An operand is slight with at most so many elements, if the other has several times more.
constexpr double slight_elements = 1 << 16;
// If a sum is through both operands' innermost axes within fewer terms than these, gathering finds
// them in the cache, and is done before inner products side by side have started.
constexpr double min_block = 128;
// With fewer terms than these in all, planning takes longer than it saves.
constexpr double few_terms = 2048;

}  // namespace

bool Network::may_improve(const Problem& p) {
  if (!p.is_scattered()) return false;
  double terms = double(p.m) * double(p.n) * double(p.k);
  for (int axis = 0; axis < p.stack_rank; ++axis) terms *= double(p.stack[axis].size);
  const bool is_small = p.stack_rank > 0 && double(p.m + p.n) * double(p.k) <= max_copied;
  return terms >= few_terms && (is_small || double(min(p.m, p.n)) <= few_lines);
}

Network::Network(const TensorSum& sum) : sum_(sum) {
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
  if (is_half(sum.type)) add_step(root(), none, sum.kept);
  if (is_countable()) choose_slices();
}

void Network::add_factor(const NamedTensor& factor) {
  NetworkNode& node = nodes_[node_count_++];
  node.indices = factor.index_set();
  node.type = factor.type;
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
  step.type = is_half(sum_.type) ? DType::f32 : sum_.type;  // Half precision is rounded at the end.
  step.is_copy = false;
  step.first = uint8_t(first);
  step.second = uint8_t(second);
  step.reader = none;
  nodes_[first].reader = uint8_t(node);
  if (second != none) nodes_[second].reader = uint8_t(node);
  largest_step_ = max(largest_step_, elements(all_indices(step)));
  lay_out(node);
  return node;
}

// Those of the node's indices that are wanted, as they lie in its memory.
void Network::append_axes(IndexList& list, int node, IndexSet wanted) const {
  for (int axis = 0; axis < count_indices(indices_of(node)); ++axis)
    if (const uint8_t index = nodes_[node].axes[axis]; has_index(wanted, index))
      list.indices[list.count++] = index;
}

void Network::set_axes(int node, const IndexList& list) {
  GEMMKIT_ASSERT(list.count == count_indices(indices_of(node)));
  for (int axis = 0; axis < list.count; ++axis) nodes_[node].axes[axis] = list.indices[axis];
}

// As a stack of matrices, whose axes follow those of the tensors that it is made of. Its innermost
// axis is the larger tensor's if it has that one, so that both are read and written in runs.
void Network::lay_out(int node) {
  int large = nodes_[node].first, small = nodes_[node].second;
  if (small != none && elements(indices_of(small)) >= elements(indices_of(large)))
    swap(large, small);
  const IndexSet kept = indices_of(node), in_large = indices_of(large),
                 in_small = indices_of(small);
  const IndexSet innermost =
      in_large ? only(nodes_[large].axes[count_indices(in_large) - 1]) & kept : 0;
  IndexList axes;
  if (!(innermost & in_small)) append_axes(axes, large, kept & in_small);
  if (innermost) append_axes(axes, small, kept & ~in_large);
  append_axes(axes, large, kept & ~in_small);
  if (!innermost) append_axes(axes, small, kept & ~in_large);
  if (innermost & in_small) append_axes(axes, large, kept & in_small);
  set_axes(node, axes);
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
  choose_order(sets, sum_.count, kept, lengths, sum_.costs.element, order);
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
    const int pairs_to_come = sum_.count - 1 - pair;
    const bool has_room = node_count_ + pairs_to_come + 3 <= max_nodes;
    last_product_ = node_count_;
    node_of[sum_.count + pair] =
        uint8_t(has_room ? add_product(first, second, kept) : add_step(first, second, kept));
  }
}

// An operand whose summed indices do not line up is gathered as it is packed. That is slow for tiny
// products, so many of those are first copied at once, in the order of the sum. So is a slight
// operand beside a large one, which would otherwise be gathered again for each product of a stack.
int Network::add_product(int first, int second, IndexSet kept) {
  const IndexSet a = indices_of(first), b = indices_of(second);
  IndexSet summed = 0;
  for (IndexSet left = (a | b) & ~kept; left; left &= left - 1)
    if (sum_.lengths[lowest_index(left)] > 1) summed |= only(lowest_index(left));
  if (count_indices(summed) < 2 || elements(a | b) < few_terms)
    return add_step(first, second, kept);
  int large = first, small = second;
  if (elements(a) < elements(b)) swap(large, small);
  IndexList depth;
  if (sum_.is_strict)
    for (IndexSet left = summed; left; left &= left - 1)
      depth.indices[depth.count++] = uint8_t(lowest_index(left));
  else
    append_axes(depth, large, summed);

  const IndexSet stack = a & b & kept;
  const double m = elements(indices_of(large) & kept & ~stack);
  const double n = elements(indices_of(small) & kept & ~stack);
  const bool are_tiny = elements(stack) > 1 && (m + n) * elements(summed) <= max_copied;
  const bool is_slight = m > few_lines * n && elements(indices_of(small)) <= slight_elements;
  const auto line_up = [&](int& node) {
    if (count_lined_up(node, depth) == depth.count) return;
    int& operand = node == first ? first : second;
    operand = node = add_copy(node, stack, depth);
  };
  if (are_tiny) line_up(large);
  if (are_tiny || is_slight) line_up(small);
  last_product_ = node_count_;

  // Otherwise it sums in place over the indices that do line up, and then over the others.
  const int lined_up = min(count_lined_up(large, depth), count_lined_up(small, depth));
  IndexSet later = 0;
  for (int i = 0; i < depth.count - lined_up; ++i) later |= only(depth.indices[i]);
  const double run = elements(summed & ~later);
  // The partial sums have to be much fewer than the larger operand's elements.
  if (sum_.is_strict || !later || n > few_lines || run < 3 * n)
    return add_step(first, second, kept);
  IndexList axes;
  if (m == 1) {
    // Inner products run side by side along the last axis, where the other operand is contiguous.
    append_axes(axes, small, kept | later);
    const int last = axes.indices[axes.count - 1];
    IndexSet inside = only(last);
    for (int i = depth.count - 1; i >= 0 && depth.indices[i] != last; --i)
      inside |= only(depth.indices[i]);
    if (elements(inside) < min_block) return add_step(first, second, kept);
    append_axes(axes, large, kept & ~indices_of(small));
  } else {
    append_axes(axes, large, later | stack);
    append_axes(axes, small, kept & ~stack);
    append_axes(axes, large, kept & ~stack);
  }
  const int partial = add_step(first, second, kept | later);
  set_axes(partial, axes);
  return add_step(partial, none, kept);
}

// How many of the last of those indices make one axis of the node.
int Network::count_lined_up(int node, const IndexList& depth) const {
  Index strides[max_indices];
  find_strides(node, strides);
  int count = 1;
  for (; count < depth.count; ++count) {
    const int inner = depth.indices[depth.count - count],
              outer = depth.indices[depth.count - count - 1];
    if (strides[outer] != saturating_product(strides[inner], sum_.lengths[inner])) break;
  }
  return count;
}

// Its lines come last, as the tiles read a B.
int Network::add_copy(int node, IndexSet stack, const IndexList& depth) {
  const int copy = add_step(node, none, indices_of(node));
  nodes_[copy].is_copy = true;
  nodes_[copy].type = nodes_[node].type;
  IndexList axes;
  IndexSet lines = indices_of(node) & ~stack;
  append_axes(axes, node, stack);
  for (int i = 0; i < depth.count; ++i) {
    axes.indices[axes.count++] = depth.indices[i];
    lines &= ~only(depth.indices[i]);
  }
  append_axes(axes, node, lines);
  set_axes(copy, axes);
  return copy;
}

bool Network::is_sliced() const {
  for (int node = sum_.count; node < node_count_; ++node)
    if (nodes_[node].looped) return true;
  return false;
}

// Finds the stride of each of the node's own indices. The node must not be the result.
void Network::find_strides(int node, Index* strides) const {
  const NetworkNode& own = nodes_[node];
  Index dense = size_of(own.type);
  for (int axis = count_indices(own.indices); axis-- > 0;) {
    const int index = own.axes[axis];
    strides[index] = is_factor(node) ? sum_.factors[node]->stride(index) : dense;
    dense = saturating_product(dense, slice_length(own.reader, index));
  }
}

NamedTensor Network::last_factor(int which, intptr_t* shape, intptr_t* strides) const {
  const int node = which == 0 ? nodes_[last_product_].first : nodes_[last_product_].second;
  if (is_factor(node)) return *sum_.factors[node];
  NamedTensor tensor{nullptr, nodes_[node].type, count_indices(indices_of(node)),
                     shape,   strides,           {}};
  Index by_index[max_indices];
  find_strides(node, by_index);
  for (int axis = 0; axis < tensor.rank; ++axis) {
    const uint8_t index = tensor.indices[axis] = nodes_[node].axes[axis];
    shape[axis] = intptr_t(sum_.lengths[index]);
    strides[axis] = intptr_t(by_index[index]);
  }
  return tensor;
}

}  // namespace gemmkit
