// How a Network keeps its intermediates small: which slices each step loops over, and where in
// memory they lie. None of it depends on the threads or on the memory that is free.
#include "composite/network.h"

#include "core/plan.h"

namespace gemmkit {
namespace {

// An intermediate of so many elements is never sliced. It is also the longest run of a strict sum
// over an intermediate, and so a part of the definition in docs/numerics.md.
constexpr double small_elements = 1 << 18;
// Slices of this size keep many cores busy.
constexpr double ample_elements = 1 << 22;
// Slices may repeat work. They may cost so many times the time of whole intermediates while those
// would be no larger than a factor or the result, and so many beyond that.
constexpr double slight_slowdown = 1.1, worst_slowdown = 3;
constexpr int reused_arena = 2;

// An intermediate of a part has at most so many bytes, so that a few stay in any L2.
constexpr double part_bytes = 64 << 10;
// To keep many workers busy, parts get smaller until there are so many, or one is this brief.
constexpr double ample_parts = 64, brief_part = 1e6;
// What an element of an intermediate saves by staying in the cache, in multiply-adds.
constexpr double cached_saving = 16;
// An index along which a large factor is contiguous is cut into no shorter runs.
constexpr int min_run_bits = 6;

int floor_log2(Index x) { return 63 - __builtin_clzll(uint64_t(x)); }

}  // namespace

double Network::slice_elements(int step, IndexSet set) const {
  double product = 1;
  for (; set; set &= set - 1) product *= double(slice_length(step, lowest_index(set)));
  return product;
}

// The elements of the result, or of the factor that has the most in memory.
double Network::largest_tensor() const {
  double largest = elements(sum_.kept);
  for (int node = 0; node < sum_.count; ++node) {
    IndexSet stored = 0;
    for (IndexSet left = nodes_[node].indices; left; left &= left - 1)
      if (sum_.factors[node]->stride(lowest_index(left))) stored |= only(lowest_index(left));
    largest = max(largest, elements(stored));
  }
  return largest;
}

void Network::choose_slices() {
  const double unsliced = slice_within(__builtin_inf());
  if (!cut_into_parts(unsliced) && largest_step_ > small_elements) {
    const double largest = min(largest_tensor(), sum_.max_elements);
    double budget = clamp(largest, small_elements, ample_elements);
    // In the end nothing is left to slice, so this stops.
    while (slice_within(budget) > unsliced * (budget < largest ? slight_slowdown : worst_slowdown))
      budget = budget < largest ? min(2 * budget, largest) : 2 * budget;
  }
  Index tops[3] = {}, peaks[3] = {};
  place(root(), 0, tops, peaks);
  arena_offsets_[1] = peaks[0];
  arena_offsets_[2] = peaks[0] + peaks[1];
  bytes_ = peaks[0] + peaks[1] + peaks[2];
}

// Where a batch runs through all the large intermediates, a worker takes a part of it through every
// step, and nothing between them leaves its cache. False leaves the steps unsliced.
bool Network::cut_into_parts(double unsliced) {
  uint8_t bits[max_indices];
  if (!choose_part(bits, unsliced)) return false;
  const double added = slice_within(__builtin_inf(), bits) - unsliced;
  const IndexSet parted = nodes_[root()].looped & sum_.kept;
  double saved = 0, shared = 0;  // Every worker repeats the steps that all parts share.
  for (int node = sum_.count; node < root(); ++node) {
    if (indices_of(node) & parted)
      saved += cached_saving * elements(indices_of(node));
    else
      shared += nodes_[node].cost;
  }
  if (added <= saved && shared <= unsliced / ample_parts)
    parted_ = parted;
  else
    slice_within(__builtin_inf());
  return parted_;
}

// It cuts the outermost indices of the largest factor first, one after another. So all but the last
// of those have slices of one value.
bool Network::choose_part(uint8_t* bits, double cost) const {
  const auto whole_bytes = [&](int node) {
    return elements(indices_of(node)) * double(size_of(nodes_[node].type));
  };
  int largest = sum_.count;
  IndexSet batch = sum_.kept;
  for (int node = sum_.count; node < root(); ++node) {
    if (whole_bytes(node) > whole_bytes(largest)) largest = node;
    if (whole_bytes(node) > part_bytes) batch &= indices_of(node);
  }
  if (largest == root() || whole_bytes(largest) <= part_bytes) return false;
  const auto is_contiguous = [&](int index) {
    for (int node = 0; node < sum_.count; ++node)
      if (whole_bytes(node) > part_bytes &&
          magnitude(sum_.factors[node]->stride(index)) == size_of(nodes_[node].type))
        return true;
    return false;
  };
  for (int index = 0; index < max_indices; ++index) bits[index] = whole;
  const double needed = whole_bytes(largest) / part_bytes;
  const double wanted = max(needed, min(ample_parts, cost / brief_part));
  double parts = 1;
  IndexList order;
  int source = 0;
  for (int node = 1; node < sum_.count; ++node)
    if (whole_bytes(node) > whole_bytes(source)) source = node;
  append_axes(order, source, batch);
  append_axes(order, largest, batch & ~indices_of(source));
  for (int i = 0; i < order.count && parts < wanted; ++i) {
    const int index = order.indices[i];
    const double length = double(sum_.lengths[index]);
    const int fitting = floor_log2(max<Index>(Index(length * parts / wanted), 1));
    const int own = max(fitting, is_contiguous(index) ? min_run_bits : 0);
    if (Index{1} << own >= sum_.lengths[index]) continue;
    bits[index] = uint8_t(own);
    parts *= length / double(Index{1} << own);
    if (own > 0) break;
  }
  // Too few parts would leave workers idle that whole products can use.
  return parts >= wanted / 2 && parts > 1;
}

// Slices every step so that no intermediate has more than `budget` elements at a time. Returns the
// cost of all the steps, in multiply-adds.
double Network::slice_within(double budget, const uint8_t* root_bits) {
  cost_ = 0;
  for (int node = root(); node >= sum_.count; --node) {
    NetworkNode& step = nodes_[node];
    const uint8_t* outer = node == root() ? root_bits : nodes_[step.reader].slice_bits;
    for (int index = 0; index < max_indices; ++index)
      step.slice_bits[index] = outer ? outer[index] : whole;
    const uint8_t inputs[] = {step.first, step.second};
    for (const int input : inputs) {
      if (!is_step(input)) continue;
      if (sum_.is_strict) cut_strict_sum(node);
      shrink(node, indices_of(input), budget);
    }
    const IndexSet all = all_indices(step);
    step.looped = 0;
    for (IndexSet left = all; left; left &= left - 1)
      if (const int i = lowest_index(left); slice_length(node, i) < slice_length(step.reader, i))
        step.looped |= only(i);
    const double terms = slice_elements(node, all);
    step.calls = count_runs(node) * slice_elements(step.reader, all) / terms;
    const double moved = slice_elements(node, indices_of(step.first)) +
                         slice_elements(node, indices_of(step.second)) +
                         slice_elements(node, step.indices);
    step.cost = step.calls * (sum_.costs.call + terms + sum_.costs.element * moved);
    cost_ += step.cost;
  }
  return cost_;
}

// Cuts a long sum by a rule that sees only the summed lengths. Slices of the kept indices, which
// change no bit, can then meet any budget.
void Network::cut_strict_sum(int node) {
  NetworkNode& step = nodes_[node];
  for (IndexSet left = all_indices(step) & ~step.indices;
       slice_elements(node, left) > small_elements; left &= left - 1) {
    const double fitting = small_elements / elements(left & (left - 1));
    step.slice_bits[lowest_index(left)] = uint8_t(floor_log2(max<Index>(Index(fitting), 1)));
  }
}

// Whether slices of 2^bits values of that index leave the strict sum's chunks as they are.
bool Network::keeps_strict_bits(int node, int index, int bits) const {
  const IndexSet summed = all_indices(nodes_[node]) & ~nodes_[node].indices;
  if (!has_index(summed, index)) return true;
  const IndexSet outer = summed & (only(index) - 1), inner = summed ^ outer ^ only(index);
  const Index terms = Index(slice_elements(node, inner)) << bits;
  return slice_elements(node, outer) == 1 && terms % strict_kc == 0;
}

// Halves the longest slice of those indices until they fit, since square blocks repeat least work.
void Network::shrink(int node, IndexSet set, double budget) {
  while (slice_elements(node, set) > budget) {
    int chosen = -1;
    Index longest = 1;
    for (IndexSet left = set; left; left &= left - 1) {
      const int index = lowest_index(left);
      const Index length = slice_length(node, index);
      if (length <= longest) continue;
      if (sum_.is_strict && !keeps_strict_bits(node, index, floor_log2(length - 1))) continue;
      chosen = index;
      longest = length;
    }
    GEMMKIT_ASSERT(chosen >= 0);
    nodes_[node].slice_bits[chosen] = uint8_t(floor_log2(longest - 1));
  }
}

// How often a step runs all its loops, at most. It also finds whether its value is used again.
double Network::count_runs(int node) {
  NetworkNode& step = nodes_[node];
  step.is_reused = false;
  if (node == root()) return 1;
  const NetworkNode& reader = nodes_[step.reader];
  const auto is_cut = [&](IndexSet set) {
    return slice_elements(step.reader, set) < elements(set);
  };
  step.is_reused = is_cut(all_indices(reader) & ~step.indices);
  if (!step.is_reused) return reader.calls;
  if (!is_cut(step.indices)) return 1;
  // The reader's loops that lie inside all those over this step's indices leave it current. They
  // are over kept indices, since this step has all that the reader sums.
  const IndexSet own = reader.looped & step.indices;
  if (own & ~reader.indices) return reader.calls;
  IndexSet inner = reader.looped;
  while (inner & own) inner &= inner - 1;
  return reader.calls * slice_elements(step.reader, inner) / slice_elements(reader.reader, inner);
}

// A size that no machine has is capped, so that sums of them still fit an Index.
Index Network::bytes_of(int node) const {
  if (node == root()) return 0;
  const double bytes = slice_elements(nodes_[node].reader, nodes_[node].indices) *
                       double(size_of(nodes_[node].type));
  return round_up(Index(min(bytes, double(largest_index / (2 * max_nodes)))), cache_line);
}

// Two arenas are stacks. A step's inputs lie on the other one than its value, and are gone once it
// is done, so a chain of any length needs room for two values. The third arena is never emptied.
void Network::place(int node, int arena, Index* tops, Index* peaks) {
  NetworkNode& step = nodes_[node];
  const auto push = [&] {
    step.arena = uint8_t(step.is_reused ? reused_arena : arena);
    step.offset = tops[step.arena];
    tops[step.arena] += bytes_of(node);
    peaks[step.arena] = max(peaks[step.arena], tops[step.arena]);
  };
  // A step with loops is partly written while its inputs are computed again.
  if (step.looped) push();
  const Index top = tops[1 - arena];
  const uint8_t inputs[] = {step.first, step.second};
  for (const int input : inputs)
    if (is_step(input)) place(input, 1 - arena, tops, peaks);
  if (!step.looped) push();
  tops[1 - arena] = top;
}

}  // namespace gemmkit
