// One product with its operands in memory. It depends on its seed alone, never on the backend.
#pragma once

#include "core/problem.h"
#include "suite.h"
#include "values.h"

namespace gemmkit::conformance {

struct Types {
  DType a, b, c;
  int quantized_bits = 0;  // Of B.
  bool requantizes = false;
};

// The combinations that the engine takes, or one of each kind.
extern const Types all_types[];
extern const int type_count;

struct Shape {
  Index m, n, k;
  bool symmetric = false;  // B is the transpose of A, and beta is 0.
  Triangle c_part = Triangle::all;
};

enum class Packing { none, lhs, rhs, quantized };
inline constexpr int packing_count = 4;

// A block of memory that holds an operand and, in its gaps and margins, all bits set: NaN.
struct Block {
  Byte* data;
  Index bytes;
};

class Case {
 public:
  // If `plain`, all operands are row-major with no stack and no epilogue.
  Case(Types types, Shape shape, bool plain, Random& random, const Platform& platform);
  Case(const Case&) = delete;

  // The Problem for the engine, with an operand packed for this machine. False if that failed.
  bool prepare(const Machine& machine, Problem& prepared);

  // The product at a position in the stack, with the operands unpacked.
  Index products() const { return stack_[0].size * stack_[1].size; }
  Problem product(Index position, Epilogue& epilogue) const;

  Packing packing() const { return packing_; }
  const Types& types() const { return types_; }
  Block block(Region region) const { return blocks_[region]; }        // Empty if it is not used.
  const Byte* old_c() const { return platform_.regions[for_old_c]; }  // C's block as it began.

 private:
  Byte* place(Region region, Index bytes);
  Matrix make_matrix(Region region, DType type, Index rows, Index cols,
                     Index StackAxis::* stack_stride = nullptr);
  Matrix make_vector(Region region, DType type);
  void choose_scalars();
  void choose_epilogue();
  void quantize_b();

  Types types_;
  bool plain_;
  Random& random_;
  const Platform& platform_;
  Problem problem_;
  Epilogue epilogue_;
  StackAxis stack_[2];
  Block blocks_[region_count] = {};
  Packing packing_ = Packing::none;
  Packed packed_;
  Matrix codes_, scales_;
};

}  // namespace gemmkit::conformance
