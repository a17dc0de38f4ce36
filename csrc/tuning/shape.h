// What tells one product from another in a log or a table. gemmkit.shapes.Shape is its twin.
#pragma once

#include <string>
#include <string_view>

#include "plan/job.h"

namespace gemmkit::tuning {

enum class Trait {
  layout_a,
  layout_b,
  layout_c,
  dtype_a,
  dtype_b,
  dtype_c,
  broadcast,
  symmetric,
  beta,
  bias,
  activation,
  residual,
  scale,
  zero_points,
  bits,
  strict,
};
enum Order { row_major, column_major, prepacked, scattered };
enum Broadcast { shares_nothing, shares_a, shares_b };
enum Spread { absent, per_col, per_row, single };  // Of a bias or a scale.

struct Shape {
  Index m = 0, n = 0, k = 0, batch_count = 1;
  Index lda = 0, ldb = 0, ldc = 0;  // In elements; 0 if there are no gaps.
  Index group = 0;
  Index threads = 0;    // 0 stands for any number.
  uint64_t traits = 0;  // Four bits each, so that a shape is made and compared in registers.

  int operator[](Trait trait) const { return traits >> 4 * int(trait) & 15; }
  void set(Trait trait, uint64_t value) {
    traits = (traits & ~(uint64_t{15} << 4 * int(trait))) | value << 4 * int(trait);
  }

  // Without what must never decide the bits: the threads, and whether B has A's address.
  Shape arithmetic_key() const {
    Shape plain = *this;
    plain.threads = 0;
    plain.set(Trait::symmetric, false);
    return plain;
  }

  uint64_t hash() const {
    const uint64_t sizes = m + uint64_t(n) * 0x1003f + uint64_t(k) * 0x1'0000'01b3;
    const uint64_t rest = batch_count * 31 + lda * 7 + ldb * 3 + ldc + threads * 127;
    const uint64_t mixed = (sizes ^ rest << 20 ^ traits) * 0x9e37'79b9'7f4a'7c15;
    return (mixed ^ mixed >> 32) * 0x9e37'79b9'7f4a'7c15;
  }

  bool operator==(const Shape&) const = default;
};

// `job` is fresh from `problem`, and has a sum.
Shape shape_of(const Problem& problem, const Job& job, int threads, bool strict);

// As `name=value` words, without those that have their default.
std::string spell(const Shape& shape);

// False if a shape has no such field. Throws std::invalid_argument for a value that it cannot have.
bool read_field(Shape& shape, std::string_view name, std::string_view value);

// A Problem of some Shape, to plan but never to run.
class Example {
 public:
  // Throws std::invalid_argument if no product has this shape.
  Example(const Shape& shape, const Machine& machine);
  Example(const Example&) = delete;

  const Problem& problem() const { return problem_; }

 private:
  Matrix operand(const Shape& shape, int which, Index rows, Index cols, Index& next);
  void add_epilogue(const Shape& shape);

  Problem problem_;
  Packed packed_[2];
  Epilogue epilogue_;
  StackAxis stack_;
  Byte addresses_[3];
};

}  // namespace gemmkit::tuning
