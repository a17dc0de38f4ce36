// Reading a tensor element by element, through tables of offsets.
#pragma once

#include "core/problem.h"

namespace gemmkit {

// A position along several axes, outermost first, that moves on without dividing.
class Odometer {
 public:
  Odometer(const Scatter::Dimension* axes, int rank, Index position)
      : axes_(axes), last_(rank - 1) {
    for (int axis = last_; axis >= 0; --axis) {
      const bool carries = axis > 0 && position >= axes[axis].size;
      digits_[axis] = carries ? position % axes[axis].size : position;
      offset_ += digits_[axis] * axes[axis].stride;
      position = carries ? position / axes[axis].size : 0;
    }
  }

  Index offset() const { return offset_; }
  // The positions from this one to the end of the innermost axis.
  Index run() const { return axes_[last_].size - digits_[last_]; }

  // `count` must not exceed `run()`.
  void advance(Index count) {
    digits_[last_] += count;
    offset_ += count * axes_[last_].stride;
    for (int axis = last_; axis > 0 && digits_[axis] == axes_[axis].size; --axis) {
      digits_[axis] = 0;
      ++digits_[axis - 1];
      offset_ += axes_[axis - 1].stride - axes_[axis].size * axes_[axis].stride;
    }
  }

  // Lists the offsets of the next `count` positions, and moves past them.
  void list(Index* offsets, Index count) {
    const Index stride = axes_[last_].stride;
    for (Index done = 0, some; done < count; done += some) {
      some = min(run(), count - done);
      for (Index i = 0, offset = offset_; i < some; ++i, offset += stride) {
        asm("" : "+r"(offset));  // Runs are short, and a vectorised loop is slow to start.
        offsets[done + i] = offset;
      }
      advance(some);
    }
  }

 private:
  const Scatter::Dimension* const axes_;
  const int last_;
  Index offset_ = 0;
  Index digits_[max_stack_axes];
};

// Element (i, j) lies at from + rows[i] + cols[j].
struct OffsetTables {
  const Byte* from;
  const Index *rows, *cols;
  Index row_count, col_count;
};

// Copies them into the contiguous rows of `to`.
void gather(const OffsetTables& source, const Matrix& to);

}  // namespace gemmkit
