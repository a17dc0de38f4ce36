// Which operands of a list of products may share memory with a result.
#pragma once

#include <vector>

#include "core/host.h"
#include "engine/check.h"

namespace gemmkit::runtime {

struct BatchOperand {
  Extent extent, swept;  // Operands that share memory meet in both.
  Layout layout;
  Index position;
  bool is_written;
};

using PairVisitor = FunctionRef<bool, Index, Index>;

// Its functions may throw std::bad_alloc.
class BatchOperands {
 public:
  explicit BatchOperands(size_t expected) { operands_.reserve(expected); }

  // The shape and strides that `layout` points to must outlive this object.
  void add(const Layout& layout, Index position, bool is_written);

  // Calls `visit` with the positions of each such pair, the larger first, until it returns false.
  // Sweeping along the addresses spares it the pairs that lie apart.
  bool for_each_doubtful_pair(PairVisitor visit);

 private:
  std::vector<BatchOperand> operands_;
};

}  // namespace gemmkit::runtime
