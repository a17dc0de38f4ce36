#include "composite/attention.h"

#include "bindings/api/tensors.h"

namespace gemmkit::bindings {
namespace {

// Axes count from the last, which is 1.
Index size_at(PyArrayObject* array, int axis) {
  return array && axis <= PyArray_NDIM(array) ? PyArray_DIM(array, PyArray_NDIM(array) - axis) : 1;
}
Index stride_at(PyArrayObject* array, int axis) {
  return size_at(array, axis) == 1 ? 0 : PyArray_STRIDE(array, PyArray_NDIM(array) - axis);
}

// attention(q, k, v, out, mask, diagonal, scale, threads, strict, workspace), checked by Python.
PyObject* attention(PyObject*, PyObject* const* args, Py_ssize_t count) {
  TensorCall call;
  if (count != 10 || !read_tensor_call(args[3], args + 7, call)) return declined();
  PyArrayObject *q = as_array(args[0]), *k = as_array(args[1]), *v = as_array(args[2]),
                *out = call.out, *mask = args[4] == Py_None ? nullptr : as_array(args[4]);
  const auto matrix = [](PyArrayObject* array, bool repeats = false) {
    if (!array) return Matrix{};
    Matrix x = corner_of(array);
    x.row_stride = stride_at(array, 2);
    x.col_stride = stride_at(array, 1);
    return repeats ? x : with_plain_strides(x, size_at(array, 2), size_at(array, 1));
  };
  HeadAxis heads[NPY_MAXDIMS];
  int rank = 0;
  for (int axis = PyArray_NDIM(out); axis > 2; --axis) {
    HeadAxis all{size_at(out, axis), stride_at(q, axis),    stride_at(k, axis),
                 stride_at(v, axis), stride_at(mask, axis), stride_at(out, axis)};
    // Consecutive query heads share one of fewer key heads.
    if (const Index fewer = max(size_at(k, axis), size_at(v, axis));
        1 < fewer && fewer < all.size) {
      const Index group = all.size / fewer;
      heads[rank++] = {fewer, group * all.q, all.k, all.v, group * all.mask, group * all.out};
      all.size = group;
      all.k = all.v = 0;
    }
    heads[rank++] = all;
  }
  const AttentionProblem problem{.queries = size_at(q, 2),
                                 .keys = size_at(k, 2),
                                 .depth = size_at(q, 1),
                                 .width = size_at(v, 1),
                                 .q = matrix(q),
                                 .k = matrix(k),
                                 .v = matrix(v),
                                 .mask = matrix(mask, true),
                                 .out = matrix(out),
                                 .scale = static_cast<float>(PyFloat_AsDouble(args[6])),
                                 .diagonal = PyLong_AsLongLong(args[5]),
                                 .heads = heads,
                                 .rank = rank};
  const auto operation = [&](const CompositeHost& host) { return attend(problem, host); };
  const auto work = [&](runtime::Call& engine) { return engine.compose(operation); };
  return result_of(run(call.options, nullptr, work), Py_NewRef(Py_None));
}

}  // namespace

bool add_attention(PyObject* module) {
  static PyMethodDef functions[] = {{"attention", as_method(attention), METH_FASTCALL, nullptr},
                                    {}};
  return PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace gemmkit::bindings
