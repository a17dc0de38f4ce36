// A sum of products of any number of tensors, computed as a tree of contractions.
//
// An intermediate that would be large is never whole. The step that reads it loops over slices of
// its indices, and has it computed for one slice at a time. network.cpp builds and runs the tree,
// and slicing.cpp chooses the slices and places the intermediates in memory.
#pragma once

#include "composite/host.h"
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
};

class Network {
 public:
  using Multiply = FunctionRef<Status, const Problem&>;

  // Plans all the work. In strict mode the host must do this in round-to-nearest too.
  explicit Network(const TensorSum& sum);
  Network(const Network&) = delete;

  // False if a step has more terms than an Index can count.
  bool is_countable() const { return largest_step_ < double(largest_index); }
  bool is_strict() const { return sum_.is_strict; }
  bool is_sliced() const;
  Index bytes() const { return bytes_; }  // For the intermediates.

  // One of the last two tensors that are multiplied, so that the result can be laid out to suit.
  // It has no data, and keeps its shape and strides in those two arrays.
  NamedTensor last_factor(int which, intptr_t* shape, intptr_t* strides) const;

  // `memory` has `bytes()`, from a cache line on. It stops at the first product that fails.
  Status evaluate(const NamedTensor& result, Byte* memory, Multiply multiply);

 private:
  // Each factor, its sum, the products of pairs, and the last conversion.
  static constexpr int max_nodes = 3 * max_factors;
  static constexpr uint8_t none = 255;
  static constexpr uint8_t whole = 62;  // As the logarithm of a slice's length.

  // A factor, or a step that multiplies two earlier nodes. Without `second` it only sums `first`.
  struct NetworkNode {
    IndexSet indices;
    uint8_t first, second, reader;
    uint8_t axes[max_indices];  // Its indices as they lie in memory, outermost first.

    // A step multiplies slices of at most 2^slice_bits values of each index. Those of its reader
    // say how much of the node exists at a time.
    uint8_t slice_bits[max_indices];
    IndexSet looped;  // The indices whose slices are shorter here than in its reader.
    double calls;     // How often it multiplies, in all.
    bool is_reused;   // Its reader loops over an index that it lacks, so it stays in memory.
    bool is_current;  // It holds the present slice.
    uint8_t arena;
    Index offset;  // In that arena.
  };
  // Where a node lies in memory, from the corner of the present slice on.
  struct NodeView {
    Matrix corner;
    Index strides[max_indices];
  };

  // network.cpp
  bool is_factor(int node) const { return node < sum_.count; }
  int root() const { return node_count_ - 1; }
  IndexSet indices_of(int node) const { return node == none ? 0 : nodes_[node].indices; }
  IndexSet all_indices(const NetworkNode& step) const {
    return indices_of(step.first) | indices_of(step.second);
  }
  double elements(IndexSet set) const { return elements_of(set, sum_.lengths); }
  void add_factor(const NamedTensor& factor);
  int add_step(int first, int second, IndexSet kept);
  void lay_out(NetworkNode& step) const;
  void find_order(const IndexSet* factors, FactorPair* order) const;
  void add_products(const FactorPair* order, uint8_t* node_of);
  void find_strides(int node, Index* strides) const;
  void view(int node, NodeView& view) const;
  Status loop(int node, IndexSet left, Multiply multiply);
  Status multiply_slice(int node, Multiply multiply) const;

  // slicing.cpp
  Index slice_length(int step, int index) const;
  double slice_elements(int step, IndexSet set) const;
  double largest_tensor() const;
  void choose_slices();
  double slice_within(double budget);
  void cut_strict_sum(int step);
  bool keeps_strict_bits(int step, int index, int bits) const;
  void shrink(int step, IndexSet set, double budget);
  double count_runs(int node);
  Index bytes_of(int node) const;
  void place(int node, int arena, Index* tops, Index* peaks);

  const TensorSum sum_;
  const DType intermediate_type_;
  NetworkNode nodes_[max_nodes];
  int node_count_ = 0, last_product_ = 0;
  double largest_step_ = 0;
  Index bytes_ = 0, arena_offsets_[3] = {};

  // While it is evaluated.
  const NamedTensor* result_ = nullptr;
  Byte* memory_ = nullptr;
  Index begin_[max_indices];  // Where the present slice of each index starts.
};

}  // namespace gemmkit
