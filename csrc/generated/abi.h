// What the engine and a library of generated kernels agree on. Both sides come from one build of
// these headers, which the loader checks, so nothing here has to stay as it is.
#pragma once

#include "core/kernel_table.h"

namespace gemmkit {

// All that a generated kernel takes for granted: one product of a Job, in its Plan's orientation
// and with its Plan's arithmetic. Strides are in bytes; those of a prepacked B are a panel's.
struct Signature {
  Index m, n, k;
  struct Storage {
    Index type, row, col;  // The type is a position in DType.
    bool operator==(const Storage&) const = default;
  } a, b, c;
  Index panel_width, panel_bytes;  // 0 unless B is prepacked.
  Index family, form, kc;
  Index only_scales;  // 1 if beta is 0 and there is no epilogue.

  bool operator==(const Signature&) const = default;
};

// Their names in that order, for the generator.
inline constexpr char signature_fields[] =
    "m n k a_type a_row a_col b_type b_row b_col c_type c_row c_col panel_width panel_bytes "
    "family form kc only_scales";

// One chunk of the sum, for a region that begins at a multiple of the kernel's units.
struct GeneratedRun {
  const Byte *a, *b;  // At the corner of the region and the start of the chunk.
  Index rows, cols;
  bool is_last_chunk;
  Index count, a_next, b_next, c_next;  // Evenly spaced products of a stack.
  Byte *lhs, *rhs;                      // Scratch for the packed operands.
  const FamilyKernels* kernels;         // For the packing and finishing that is not worth a copy.
};

struct GeneratedKernel {
  const char* name;
  Signature signature;
  Index row_unit, col_unit;
  Index lhs_row, rhs_bytes;  // The scratch for each row of A, and for B.
  void (*multiply)(const GeneratedRun&, const Output&);
};

// A library exports one of these as `gemmkit_generated`. The first two fields never move.
struct GeneratedLibrary {
  const char* build;
  const char* isa;
  Index count;
  const GeneratedKernel* const* kernels;
};

}  // namespace gemmkit
