// A greedy order, whose subtrees are then replaced by the best ones over the same leaves.
#include "composite/order.h"

#include "plan/cost.h"

namespace gemmkit {
namespace {

constexpr int max_nodes = 2 * max_factors - 1;
constexpr int max_leaves = 8;  // Of a subtree that is searched. That tries 3^8 / 2 splits.
// The search may try one split for so many multiply-adds of the order, which is a tenth of its
// time.
constexpr double work_per_split = 3000;
constexpr double free_splits = 100;

// What a greedy order takes next. Each of the two is far off on some expressions.
enum class Greed { least_work, most_memory_freed };

// The factors are the nodes below `count`.
class OrderTree {
 public:
  OrderTree(const IndexSet* factors, int count, IndexSet result, const double* lengths,
            double element_cost, Greed greed)
      : count_(count), lengths_(lengths), element_cost_(element_cost) {
    uint8_t open[max_factors];
    for (int node = 0; node < count; ++node) {
      indices_[node] = factors[node];
      open[node] = uint8_t(node);
    }
    for (int left = count; left > 1; --left) join_greedily(open, left, result, greed);
  }

  double cost() const {
    double sum = 0;
    for (int node = count_; node <= root(); ++node) sum += cost_of(node);
    return sum;
  }

  // Small subtrees first, since they mend most for the least time.
  void improve() {
    double splits = 0;
    for (int width = 4; width <= max_leaves; width += 2) {
      const int leaves = min(count_, width);
      for (double before = __builtin_inf(), now = cost(); now < before; now = cost()) {
        before = now;
        for (int node = root(); node >= count_; --node) {
          splits += splits_for(leaves);
          if (splits > free_splits + before / work_per_split) return;
          improve_subtree(node, leaves);
          if (leaves == count_) return;  // That was every order.
        }
      }
    }
  }

  void write(FactorPair* order) const {
    int written = 0;
    write_subtree(root(), order, written);
  }

 private:
  // The cheapest way to multiply each set of a subtree's leaves.
  struct Subtrees {
    uint8_t leaves[max_leaves], inner[max_leaves];
    int leaf_count = 0, inner_count = 0;
    IndexSet indices[1 << max_leaves];
    double cost[1 << max_leaves];
    uint8_t first_part[1 << max_leaves];
  };

  int root() const { return 2 * count_ - 2; }
  double elements(IndexSet set) const { return elements_of(set, lengths_); }
  double cost_of(IndexSet all, IndexSet kept) const {
    return elements(all) + element_cost_ * elements(kept);
  }
  double cost_of(int node) const {
    return cost_of(indices_[pairs_[node].first] | indices_[pairs_[node].second], indices_[node]);
  }
  static double splits_for(int leaves) { return leaves > 0 ? 3 * splits_for(leaves - 1) : 0.5; }

  // Replaces two of the `left` open nodes with their product. Outer products come last.
  void join_greedily(uint8_t* open, int left, IndexSet result, Greed greed) {
    IndexSet once = 0, twice = 0, thrice = 0;
    for (int i = 0; i < left; ++i) {
      thrice |= twice & indices_[open[i]];
      twice |= once & indices_[open[i]];
      once |= indices_[open[i]];
    }
    const auto kept_of = [&](IndexSet x, IndexSet y) {
      return (x | y) & (result | thrice | (twice & ~(x & y)));
    };
    int first = 0, second = 1;
    double lowest = __builtin_inf();
    for (int j = 1; j < left; ++j) {
      for (int i = 0; i < j; ++i) {
        const IndexSet x = indices_[open[i]], y = indices_[open[j]];
        if (twice && !(x & y)) continue;
        const double score = greed == Greed::least_work
                                 ? cost_of(x | y, kept_of(x, y))
                                 : elements(kept_of(x, y)) - elements(x) - elements(y);
        if (score >= lowest) continue;
        lowest = score;
        first = i;
        second = j;
      }
    }
    const int node = 2 * count_ - left;
    pairs_[node] = {open[first], open[second]};
    indices_[node] = kept_of(indices_[open[first]], indices_[open[second]]);
    open[first] = uint8_t(node);
    for (int i = second + 1; i < left; ++i) open[i - 1] = open[i];
  }

  // Takes the costliest steps under `top` apart, and joins their leaves in the best way.
  void improve_subtree(int top, int most_leaves) {
    Subtrees search;
    search.leaves[search.leaf_count++] = uint8_t(top);
    double present = 0;
    while (search.leaf_count < most_leaves) {
      uint8_t* costliest = nullptr;
      for (uint8_t* leaf = search.leaves; leaf < search.leaves + search.leaf_count; ++leaf)
        if (*leaf >= count_ && (!costliest || cost_of(*leaf) > cost_of(*costliest)))
          costliest = leaf;
      if (!costliest) break;
      const uint8_t node = *costliest;
      present += cost_of(node);
      search.inner[search.inner_count++] = node;
      *costliest = pairs_[node].first;
      search.leaves[search.leaf_count++] = pairs_[node].second;
    }
    const int all = (1 << search.leaf_count) - 1;
    find_cheapest(search, all, indices_[top]);
    constexpr double beyond_rounding = 1 - 1e-9;
    search.inner_count = 0;  // They are used again, from `top` on.
    if (search.cost[all] < beyond_rounding * present) rebuild(search, all);
  }

  // Dynamic programming over the sets of leaves.
  void find_cheapest(Subtrees& search, int all, IndexSet result) const {
    for (int set = 1; set <= all; ++set) {
      IndexSet inside = 0, outside = result;
      for (int leaf = 0; leaf < search.leaf_count; ++leaf)
        (set >> leaf & 1 ? inside : outside) |= indices_[search.leaves[leaf]];
      const int rest = set & (set - 1);
      search.indices[set] = rest ? inside & outside : inside;
      search.cost[set] = rest ? __builtin_inf() : 0;
      const double writing = element_cost_ * elements(search.indices[set]);
      // The second part never has the lowest leaf, so no split comes twice.
      for (int second = rest; second > 0; second = (second - 1) & rest) {
        const int first = set ^ second;
        const double parts = search.cost[first] + search.cost[second] + writing;
        if (parts >= search.cost[set]) continue;
        const double cost = parts + elements(search.indices[first] | search.indices[second]);
        if (cost >= search.cost[set]) continue;
        search.cost[set] = cost;
        search.first_part[set] = uint8_t(first);
      }
    }
  }

  uint8_t rebuild(Subtrees& search, int set) {
    if (!(set & (set - 1))) return search.leaves[lowest_index(set)];
    const uint8_t node = search.inner[search.inner_count++];
    indices_[node] = search.indices[set];
    pairs_[node].first = rebuild(search, search.first_part[set]);
    pairs_[node].second = rebuild(search, set ^ search.first_part[set]);
    return node;
  }

  // Returns the node's number in the order.
  uint8_t write_subtree(int node, FactorPair* order, int& written) const {
    if (node < count_) return uint8_t(node);
    const uint8_t first = write_subtree(pairs_[node].first, order, written);
    const uint8_t second = write_subtree(pairs_[node].second, order, written);
    order[written] = {first, second};
    return uint8_t(count_ + written++);
  }

  const int count_;
  const double* const lengths_;
  const double element_cost_;
  IndexSet indices_[max_nodes];
  FactorPair pairs_[max_nodes] = {};
};

}  // namespace

StepCosts step_costs(const Machine& machine, DType type) {
  const CostModel model(machine);
  const double size = double(max<Index>(size_of(type), 4));
  Work sums, moving, calling;
  sums.run({.steps = size / model.vector_bytes,
            .multiply_adds = is_complex(type) ? 2.0 : 1.0,
            .loads = 0});
  moving.read({.from = {.l3 = 1}, .bytes = 2 * size});
  calling.serial_cycles = model.constants.call + model.constants.driver;
  const double multiply_add = model.seconds(sums);
  return {model.seconds(moving) / multiply_add, model.seconds(calling) / multiply_add};
}

void choose_order(const IndexSet* factors, int count, IndexSet result, const double* lengths,
                  double element_cost, FactorPair* order) {
  OrderTree tree(factors, count, result, lengths, element_cost, Greed::least_work);
  if (count > 2) tree.improve();
  tree.write(order);
  if (count <= 4) return;  // The search has seen every order of so few.
  OrderTree rival(factors, count, result, lengths, element_cost, Greed::most_memory_freed);
  rival.improve();
  if (rival.cost() < tree.cost()) rival.write(order);
}

}  // namespace gemmkit
