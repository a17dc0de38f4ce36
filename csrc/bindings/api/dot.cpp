// dot, inner, vdot and tensordot: sums over pairs of axes, with a C-ordered result.
#include "bindings/api/tensors.h"

#include <optional>

#include "bindings/api/subscripts.h"
#include "composite/contraction.h"

namespace gemmkit::bindings {
namespace {

// a's axis `of_a[i]` meets b's `of_b[i]`.
struct PairedAxes {
  int count = 0;
  uint8_t of_a[NPY_MAXDIMS], of_b[NPY_MAXDIMS];
  uint64_t in_a = 0, in_b = 0;

  void add(int a, int b) {
    of_a[count] = uint8_t(a);
    of_b[count] = uint8_t(b);
    ++count;
    in_a |= uint64_t{1} << a;
    in_b |= uint64_t{1} << b;
  }
};

// The type of the arrays' product, as a borrowed reference. Null if the engine lacks that type.
PyArray_Descr* common_type(PyArrayObject* a, PyArrayObject* b) {
  int number = PyArray_TYPE(a);
  if (number != PyArray_TYPE(b)) {
    PyArray_Descr* promoted = PyArray_PromoteTypes(PyArray_DESCR(a), PyArray_DESCR(b));
    if (!promoted) {
      PyErr_Clear();
      return nullptr;
    }
    number = promoted->type_num;
    Py_DECREF(promoted);
  }
  DType type;
  const bool has_builtin = PyTypeNum_ISNUMBER(number) || PyTypeNum_ISUSERDEF(number);
  return has_builtin && read_type(builtin_type(number), type) ? builtin_type(number) : nullptr;
}

// The result has the class of the operand with the higher __array_priority__, or on a tie a's.
PyArrayObject* new_result(PyArrayObject* a, PyArrayObject* b, PyArray_Descr* type, int rank,
                          npy_intp* shape) {
  PyObject* model = as_object(a);
  if (Py_TYPE(a) != Py_TYPE(b) &&
      PyArray_GetPriority(as_object(b), 0) > PyArray_GetPriority(model, 0))
    model = as_object(b);
  Py_INCREF(type);
  return as_array(
      PyArray_NewFromDescr(Py_TYPE(model), type, rank, shape, nullptr, nullptr, 0, model));
}

// Returns nothing if a Network would do better. It is not inlined, so that its large frame is off
// the stack when that runs.
[[gnu::noinline]] std::optional<Outcome> sum_as_product(PyArrayObject* a, PyArrayObject* b,
                                                        const PairedAxes& summed, bool conjugates,
                                                        PyArrayObject* c, const TensorCall& call) {
  Contraction product(corner_of(a), corner_of(b), corner_of(c));
  for (int i = 0; i < summed.count; ++i)
    product.sum_over(PyArray_DIM(a, summed.of_a[i]), PyArray_STRIDE(a, summed.of_a[i]),
                     PyArray_STRIDE(b, summed.of_b[i]));
  // Not C's own strides: np.matrix has added an axis to a vector.
  Index stride = PyArray_ITEMSIZE(c);
  for (int axis = PyArray_NDIM(b); axis-- > 0;) {
    if (summed.in_b >> axis & 1) continue;
    product.keep(PyArray_DIM(b, axis), 0, PyArray_STRIDE(b, axis), stride);
    stride *= PyArray_DIM(b, axis);
  }
  for (int axis = PyArray_NDIM(a); axis-- > 0;) {
    if (summed.in_a >> axis & 1) continue;
    product.keep(PyArray_DIM(a, axis), PyArray_STRIDE(a, axis), 0, stride);
    stride *= PyArray_DIM(a, axis);
  }
  Problem& problem = product.lower(summed.count < 2 || call.is_strict());
  problem.conj_a = conjugates && is_complex(problem.a.type);
  if (call.is_hooked && is_quicker_in_numpy(problem, false)) return Outcome::declined;
  const int indices = PyArray_NDIM(a) + PyArray_NDIM(b) - summed.count;
  if (summed.count > 1 && indices <= max_indices && Network::may_improve(problem))
    return std::nullopt;
  const auto multiply = [&](runtime::Call& engine) { return engine.multiply(problem); };
  return run(call.options, call.warns_as, multiply, call.handlers_while_writing(problem.c.data));
}

// The summed axes get the first indices, in the order of the sum, and those of C the next.
Outcome sum_as_network(PyArrayObject* a, PyArrayObject* b, const PairedAxes& summed,
                       PyArrayObject* c, const TensorCall& call) {
  Term left, right, result;
  left.read_from(a);
  right.read_from(b);
  result.read_from(c);
  left.rank = PyArray_NDIM(a);
  right.rank = PyArray_NDIM(b);
  result.rank = 0;
  Index lengths[max_indices];
  for (int i = 0; i < summed.count; ++i) {
    left.indices[summed.of_a[i]] = right.indices[summed.of_b[i]] = uint8_t(i);
    lengths[i] = left.shape[summed.of_a[i]];
  }
  const auto keep_axes = [&](Term& term, uint64_t summed_axes) {
    for (int axis = 0; axis < term.rank; ++axis) {
      if (summed_axes >> axis & 1) continue;
      const int index = summed.count + result.rank;
      term.indices[axis] = result.indices[result.rank++] = uint8_t(index);
      lengths[index] = term.shape[axis];
    }
  };
  keep_axes(left, summed.in_a);
  keep_axes(right, summed.in_b);
  const NamedTensor* const factors[] = {&left, &right};
  return run_network({factors, 2, lengths, result.index_set(), result.type, call.is_strict()}, call,
                     [&](const Network&) -> const NamedTensor* { return &result; });
}

PyObject* sum_products(PyArrayObject* a, PyArrayObject* b, const PairedAxes& summed,
                       bool conjugates, const TensorCall& call) {
  PyArray_Descr* const type = common_type(a, b);
  const int rank = PyArray_NDIM(a) + PyArray_NDIM(b) - 2 * summed.count;
  Extent extent;
  if (!type || rank > NPY_MAXDIMS || !stays_in_buffer(a, extent) || !stays_in_buffer(b, extent))
    return declined();
  Index work = 1;
  for (int i = 0; i < summed.count; ++i) {
    if (PyArray_DIM(a, summed.of_a[i]) != PyArray_DIM(b, summed.of_b[i])) return declined();
    work *= PyArray_DIM(a, summed.of_a[i]);
  }
  npy_intp shape[NPY_MAXDIMS], *next = shape;
  for (int axis = 0; axis < PyArray_NDIM(a); ++axis)
    if (!(summed.in_a >> axis & 1)) work = saturating_product(work, *next++ = PyArray_DIM(a, axis));
  for (int axis = 0; axis < PyArray_NDIM(b); ++axis)
    if (!(summed.in_b >> axis & 1)) work = saturating_product(work, *next++ = PyArray_DIM(b, axis));
  PyArrayObject* const out = call.out;
  if (work == largest_index ||
      (out &&
       (PyArray_TYPE(out) != type->type_num || !PyArray_ISCARRAY(out) ||
        !is_plainly_writable(out) || PyArray_NDIM(out) != rank ||
        !PyArray_CompareLists(PyArray_DIMS(out), shape, rank) || !stays_in_buffer(out, extent))))
    return declined();

  PyArrayObject* const inputs[] = {a, b};
  PyArrayObject* c = out && can_write_beside(out, inputs, 2) ? as_array(Py_NewRef(as_object(out)))
                     : out ? as_array(PyArray_NewLikeArray(out, NPY_CORDER, nullptr, 0))
                           : new_result(a, b, type, rank, shape);
  a = c ? readable_as(a, type) : nullptr;
  b = a ? readable_as(b, type) : nullptr;
  Outcome outcome = Outcome::failed;
  if (b) {
    const std::optional<Outcome> as_one = sum_as_product(a, b, summed, conjugates, c, call);
    outcome = as_one ? *as_one : sum_as_network(a, b, summed, c, call);
  }
  Py_XDECREF(a);
  Py_XDECREF(b);
  return c ? deliver(outcome, c, out) : nullptr;
}

// dot(a, b, out, threads, strict, workspace, takes_subclasses)
PyObject* dot(PyObject*, PyObject* const* args, Py_ssize_t count) {
  const auto is_taken = [&](PyObject* x) {
    return PyArray_CheckExact(x) || (args[6] == Py_True && PyArray_Check(x));
  };
  TensorCall call{.options = {}, .warns_as = "dot"};
  if (count != 7 || !is_taken(args[0]) || !is_taken(args[1]) ||
      (args[2] != Py_None && !is_taken(args[2])) || !read_tensor_call(args[2], args + 3, call))
    return declined();
  return run_dot(DotKind::dot, as_array(args[0]), as_array(args[1]), call);
}

// tensordot(a, b, a_axes, b_axes, threads, strict, workspace), with valid axes as bytes.
PyObject* tensordot(PyObject*, PyObject* const* args, Py_ssize_t count) {
  TensorCall call{.options = {}, .warns_as = "dot"};
  if (count != 7 || !read_tensor_call(Py_None, args + 4, call)) return declined();
  PairedAxes summed;
  for (Py_ssize_t i = 0; i < PyBytes_GET_SIZE(args[2]); ++i)
    summed.add(PyBytes_AS_STRING(args[2])[i], PyBytes_AS_STRING(args[3])[i]);
  return sum_products(as_array(args[0]), as_array(args[1]), summed, false, call);
}

}  // namespace

PyObject* run_dot(DotKind kind, PyArrayObject* a, PyArrayObject* b, const TensorCall& call) {
  const int a_rank = PyArray_NDIM(a), b_rank = PyArray_NDIM(b);
  PairedAxes summed;
  if (kind != DotKind::vdot) {
    if (a_rank == 0 || b_rank == 0) return declined();
    // Larger integers may be quicker in NumPy.
    if (call.is_hooked && kind == DotKind::dot && !call.out && !PyArray_ISBOOL(a) &&
        (!PyArray_ISINTEGER(a) || PyArray_SIZE(a) + PyArray_SIZE(b) <= 128)) {
      PyObject* result = run_plain_matmul(as_object(a), as_object(b), nullptr, call.options.threads,
                                          call.warns_as);
      if (result != Py_NotImplemented) return result;
      Py_DECREF(result);
    }
    summed.add(a_rank - 1, kind == DotKind::dot ? max(b_rank - 2, 0) : b_rank - 1);
    return sum_products(a, b, summed, false, call);
  }
  const auto flat = [](PyArrayObject* x) {
    if (PyArray_CheckExact(x) && PyArray_NDIM(x) == 1) return as_array(Py_NewRef(as_object(x)));
    npy_intp all = -1;
    PyArray_Dims shape{&all, 1};
    PyObject* plain = PyArray_FromArray(x, nullptr, NPY_ARRAY_ENSUREARRAY);
    PyObject* vector = plain ? PyArray_Newshape(as_array(plain), &shape, NPY_CORDER) : nullptr;
    Py_XDECREF(plain);
    return as_array(vector);
  };
  // Before any copy, which NumPy would make again.
  if (!common_type(a, b) || (PyArray_ISBOOL(a) && PyArray_ISBOOL(b))) return declined();
  a = flat(a);
  b = a ? flat(b) : nullptr;
  summed.add(0, 0);
  PyObject* result = b ? sum_products(a, b, summed, true, call) : nullptr;
  Py_XDECREF(a);
  Py_XDECREF(b);
  return result;
}

bool add_dot(PyObject* module) {
  static PyMethodDef functions[] = {{"dot", as_method(dot), METH_FASTCALL, nullptr},
                                    {"tensordot", as_method(tensordot), METH_FASTCALL, nullptr},
                                    {}};
  return PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace gemmkit::bindings
