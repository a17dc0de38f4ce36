// A sum of products of any number of tensors, planned as a tree of contractions.
//
// An intermediate that would be large is never whole. The step that reads it loops over slices of
// its indices, and has it computed for one slice at a time. network.cpp builds the tree,
// slicing.cpp chooses the slices and places the intermediates in memory, and evaluation.h runs it.
#pragma once

#include "composite/order.h"

namespace gemmkit {

// Its pointers must outlive the Network.
struct TensorSum {
  const NamedTensor* const* factors;
  int count;             // At least 2.
  const Index* lengths;  // Of each index. None is 0.
  IndexSet kept;         // The result's indices.
  DType type;            // The result's.
  bool is_strict;
  const FactorPair* order = nullptr;  // Null leaves it to the Network.
  // The indices that an ellipsis stands for, and one bit for each factor that is written with one.
  IndexSet ellipsis = 0;
  uint64_t with_ellipsis = 0;
  double max_elements = __builtin_inf();  // The caller's wish, for one intermediate.
  StepCosts costs{};
};

struct Problem;

class Network {
 public:
  // Whether two tensors that make this Problem may be multiplied faster as a Network.
  static bool may_improve(const Problem& problem);

  // Plans all the work. In strict mode the host must do this in round-to-nearest too.
  explicit Network(const TensorSum& sum);
  Network(const Network&) = delete;

  // False if a step has more terms than an Index can count.
  bool is_countable() const { return largest_step_ < double(largest_index); }
  bool is_sliced() const;
  // Whether its slices are parts of the result that fit a cache, for one worker each.
  bool has_parts() const { return parted_; }
  Index bytes() const { return bytes_; }  // For the intermediates: of one part, if it has parts.

  // A step as a stack of matrix products, whatever its slices.
  struct StepSizes {
    double products, m, n, k;
  };
  template <class Visit>
  void for_each_step(Visit visit) const {
    for (int node = sum_.count; node < node_count_; ++node) {
      const IndexSet a = indices_of(nodes_[node].first);
      const IndexSet b = indices_of(nodes_[node].second);
      const IndexSet kept = indices_of(node);
      visit(StepSizes{.products = elements(a & b & kept),
                      .m = elements(a & ~b & kept),
                      .n = elements(b & ~a & kept),
                      .k = elements((a | b) & ~kept)});
    }
  }

  // One of the last two tensors that are multiplied, so that the result can be laid out to suit.
  // It has no data, and keeps its shape and strides in those two arrays.
  NamedTensor last_factor(int which, intptr_t* shape, intptr_t* strides) const;

 private:
  friend class Evaluation;

  // Each factor, its sum, the products of pairs, and the last conversion. Other steps take what
  // room those leave.
  static constexpr int max_nodes = 3 * max_factors;
  static constexpr uint8_t none = 255;
  static constexpr uint8_t whole = 62;       // As the logarithm of a slice's length.
  static constexpr Index max_copied = 1024;  // Of the operands of one product in a stack.

  // A factor, or a step that multiplies two earlier nodes. Without `second` it only sums `first`,
  // or copies it.
  struct NetworkNode {
    IndexSet indices;
    DType type;
    bool is_copy;
    uint8_t first, second, reader;
    uint8_t axes[max_indices];  // Its indices as they lie in memory, outermost first.

    // A step multiplies slices of at most 2^slice_bits values of each index. Those of its reader
    // say how much of the node exists at a time.
    uint8_t slice_bits[max_indices];
    IndexSet looped;     // The indices whose slices are shorter here than in its reader.
    double calls, cost;  // How often it multiplies, and what that takes in multiply-adds.
    bool is_reused;      // Its reader loops over an index that it lacks, so it stays in memory.
    uint8_t arena;
    Index offset;  // In that arena.
  };
  // Indices in some order, outermost first.
  struct IndexList {
    uint8_t indices[max_indices];
    int count = 0;
  };

  bool is_factor(int node) const { return node < sum_.count; }
  bool is_step(int node) const { return node != none && !is_factor(node); }
  int root() const { return node_count_ - 1; }
  IndexSet indices_of(int node) const { return node == none ? 0 : nodes_[node].indices; }
  IndexSet all_indices(const NetworkNode& step) const {
    return indices_of(step.first) | indices_of(step.second);
  }
  double elements(IndexSet set) const { return elements_of(set, sum_.lengths); }
  // The result's reader is `none`, and takes all of it.
  Index slice_length(int step, int index) const {
    const int bits = step == none ? whole : nodes_[step].slice_bits[index];
    return bits == whole ? sum_.lengths[index] : Index{1} << bits;
  }

  // network.cpp
  void add_factor(const NamedTensor& factor);
  int add_step(int first, int second, IndexSet kept);
  void append_axes(IndexList& list, int node, IndexSet wanted) const;
  void set_axes(int node, const IndexList& list);
  void lay_out(int node);
  void find_order(const IndexSet* factors, FactorPair* order) const;
  void add_products(const FactorPair* order, uint8_t* node_of);
  int add_product(int first, int second, IndexSet kept);
  int count_lined_up(int node, const IndexList& depth) const;
  int add_copy(int node, IndexSet stack, const IndexList& depth);
  void find_strides(int node, Index* strides) const;

  // slicing.cpp
  double slice_elements(int step, IndexSet set) const;
  double largest_tensor() const;
  void choose_slices();
  bool cut_into_parts(double unsliced);
  bool choose_part(uint8_t* bits, double cost) const;
  double slice_within(double budget, const uint8_t* root_bits = nullptr);
  void cut_strict_sum(int step);
  bool keeps_strict_bits(int step, int index, int bits) const;
  void shrink(int step, IndexSet set, double budget);
  double count_runs(int node);
  Index bytes_of(int node) const;
  void place(int node, int arena, Index* tops, Index* peaks);

  const TensorSum sum_;
  NetworkNode nodes_[max_nodes];
  int node_count_ = 0, last_product_ = 0;
  double largest_step_ = 0, cost_ = 0;
  IndexSet parted_ = 0;  // The indices along which the result is cut into parts.
  Index bytes_ = 0, arena_offsets_[3] = {};
};

}  // namespace gemmkit
