// What tells one product from another in a log or a table. gemmkit.shapes.Shape is its twin.
#pragma once

#include <array>
#include <bit>
#include <optional>
#include <string>
#include <string_view>

#include "core/machine.h"
#include "core/problem_key.h"

namespace gemmkit::tuning {

enum Order { row_major, column_major, prepacked, scattered };
enum Broadcast { shares_nothing, shares_a, shares_b };
enum Spread { absent, per_col, per_row, single, per_row_and_col };  // Of a bias or a scale.

struct Shape {
  Index m = 0, n = 0, k = 0, batch_count = 1;
  Index lda = 0, ldb = 0, ldc = 0;  // In elements; 0 if there are no gaps.
  Index group = 0;
  Index threads = 0;  // 0 stands for any number.
  // Each of these is a position in its list of words.
  Index layout[3] = {}, dtype_a = 0, dtype_b = 0, dtype_c = 0;
  Index broadcast = 0, symmetric = 0, beta = 0, bias = 0, activation = 0, residual = 0;
  Index scale = 0, zero_points = 0, bits = 0, strict = 0;
  Index zero_point_vectors = 0, offsets = 0, activations = 0, mapped = 0;

  // Without what must never decide the bits: the threads, and whether B has A's address.
  Shape arithmetic_key() const {
    Shape plain = *this;
    plain.threads = plain.symmetric = 0;
    return plain;
  }

  uint64_t hash() const {
    uint64_t sum = 0;
    for (const Index field : std::bit_cast<std::array<Index, sizeof(Shape) / sizeof(Index)>>(*this))
      sum = (sum + field) * 0x9e37'79b9'7f4a'7c15;
    return sum;
  }

  bool operator==(const Shape&) const = default;
};

// Nothing for a product that a log or a table cannot name: one without a kernel or a sum, on a
// triangle of C, or gathered from a tensor.
std::optional<Shape> shape_of(const Problem& problem, const Machine& machine, int threads,
                              bool strict);

// A Problem of this shape. Throws std::invalid_argument if there is none.
ProblemKey key_of(const Shape& shape, const Machine& machine);

// As `name=value` words, without those that have their default.
std::string spell(const Shape& shape);

// The reverse of `spell`. Throws std::invalid_argument for what it would not write.
Shape read_shape(std::string_view record);

// False if a shape has no such field. Throws std::invalid_argument for a value that it cannot have.
bool read_field(Shape& shape, std::string_view name, std::string_view value);

}  // namespace gemmkit::tuning
