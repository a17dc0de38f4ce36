// From the arguments of a call to a Problem.
#pragma once

#include "capi/host.h"
#include "composite/row_map.h"
#include "engine/check.h"

namespace gemmkit::capi {

// Copies the options, or the defaults if they are null, and checks their ranges.
gemmkit_status read_options(const gemmkit_options* given, gemmkit_options& options);

struct GemmArguments {
  const gemmkit_matrix *a, *b, *c;
  const gemmkit_options* options;  // From `read_options`.
};

// Whether the three matrices are there, and all shapes agree.
gemmkit_status check_shapes(const GemmArguments& arguments);

// Pointers, shapes, sizes and overlap.
gemmkit_status check_memory(const GemmArguments& arguments);

// What a GEMMKIT_PACKED matrix points to.
struct PackedHeader {
  const PackedHeader* self;  // A copy of the memory is not to be trusted with its addresses.
  Packed packed;
  bool is_lhs;
};

bool has_element_type(const gemmkit_matrix& x);
Matrix matrix_of(const gemmkit_matrix& x);  // Only for those.

// The bytes of one matrix, or of `count` that are `step` elements apart.
class Footprint {
 public:
  Footprint() = default;
  Footprint(const Footprint&) = delete;
  gemmkit_status measure(const gemmkit_matrix& x, int64_t count = 1, int64_t step = 0);

  Layout layout{};
  Extent extent;

 private:
  bool set_axis(int axis, int64_t size, int64_t stride);

  intptr_t shape_[3], strides_[3];
};

// C comes first.
inline constexpr int max_operands = 9;
gemmkit_status measure_operand(const GemmArguments& arguments, int which, Footprint& footprint);

// False if the workspace runs off the address space.
bool find_workspace(const gemmkit_options& options, Extent& extent);

// A Problem and all that it points to.
class TranslatedProduct {
 public:
  TranslatedProduct() {}
  TranslatedProduct(const TranslatedProduct&) = delete;
  gemmkit_status translate(const GemmArguments& arguments);  // It checks the types.

  Problem problem;

 private:
  gemmkit_status add_requantization(const gemmkit_options& options);

  Epilogue epilogue_;
  StackAxis stack_;
  union {
    RowMap map_;
  };
};

// The workspace and the threads that the options lend.
class LentMeans final : Scratch, Executor {
 public:
  explicit LentMeans(const gemmkit_options& options) : options_(options) {}
  CallMeans means() {
    return {options_.threads, options_.strict,
            options_.workspace ? static_cast<Scratch*>(this) : nullptr,
            options_.parallel_for ? static_cast<Executor*>(this) : nullptr};
  }

 private:
  Byte* reserve(Index bytes) override;
  void run(int workers, Index tasks, Task task, const void* context) override;

  const gemmkit_options& options_;
};

inline constexpr size_t alignment_slack = cache_line - 1;

// Null if the caller's memory, which has any alignment, is too small.
inline Byte* aligned_within(void* memory, size_t room, Index bytes) {
  const size_t skipped = -reinterpret_cast<uintptr_t>(memory) % size_t{cache_line};
  return static_cast<uint64_t>(bytes) + skipped <= room ? static_cast<Byte*>(memory) + skipped
                                                        : nullptr;
}

}  // namespace gemmkit::capi
