// What the functions behind gemmkit.torch share. They take tensors as DLPack capsules, so the
// extension is not built against PyTorch, and bfloat16 needs no type of NumPy's. Each checks that
// its operands fit together, and writes nothing if they do not: an operator then returns False.
#pragma once

#include "bindings/common/run.h"
#include "bindings/torch/openmp_team.h"

namespace gemmkit::bindings {

struct TensorView {
  static constexpr int max_rank = 5;

  Byte* data = nullptr;
  DType type = DType::f32;
  int rank = 0;
  Index sizes[max_rank], strides[max_rank];  // The strides are in bytes, and 0 for a size of 1.

  // False for anything but a capsule of that rank, with one of the engine's types.
  bool read(PyObject* capsule, int least_rank, int most_rank);
  bool read(PyObject* capsule, int rank) { return read(capsule, rank, rank); }

  // The lengths of the last two axes.
  Index rows() const { return sizes[rank - 2]; }
  Index cols() const { return sizes[rank - 1]; }
  Matrix matrix() const {
    return with_plain_strides({data, strides[rank - 2], strides[rank - 1], type}, rows(), cols());
  }
  bool is_real() const { return type <= DType::bf16; }
  bool is_contiguous() const;
};

// `values` is a tuple of `count` integers.
bool read_integers(PyObject* values, int count, Index* integers);

// A packed matrix is a tensor of its type, with a row for each panel. `format` is (bits, group,
// quantizes_lhs).
bool lay_out_panels(PyObject* format, DType type, Index depth, Index width, Packed& packed);
bool read_panels(PyObject* capsule, PyObject* format, Index depth, Index width, Packed& packed);

// Null unless PyTorch's threads can be shared.
inline constinit OpenMpEntries openmp_entries{};

// Runs an operation of composite/ on at most PyTorch's number of `threads`. Returns True, False for
// types that the engine refuses, or null.
PyObject* compose_for_torch(PyObject* threads, bool is_strict,
                            FunctionRef<Status, const CompositeHost&> operation);

bool add_torch_operators(PyObject* module);
bool add_torch_panels(PyObject* module);

}  // namespace gemmkit::bindings
