// The kernels of PyTorch's operators. The first argument of each is PyTorch's number of threads.
#include "bindings/torch/operands.h"
#include "composite/attention.h"
#include "composite/between_products.h"
#include "composite/convolution.h"
#include "composite/padded_product.h"

namespace gemmkit::bindings {
namespace {

// torch_multiply(threads, is_invariant, a, b, c, bias, format). With a format, b is packed.
PyObject* multiply_tensors(PyObject*, PyObject* const* args, Py_ssize_t count) {
  TensorView a, b, c, bias;
  if (count != 7 || !a.read(args[2], 2, 3) || !c.read(args[4], a.rank) || a.type != c.type ||
      is_integral(c.type) || a.rows() != c.rows())
    Py_RETURN_FALSE;
  Problem problem;
  problem.m = c.rows();
  problem.n = c.cols();
  problem.k = a.cols();
  problem.a = a.matrix();
  problem.c = c.matrix();
  Packed packed;
  if (args[6] != Py_None) {
    if (a.rank != 2 || !read_panels(args[3], args[6], problem.k, problem.n, packed))
      Py_RETURN_FALSE;
    problem.packed_b = &packed;
    problem.b.type = packed.type;
  } else {
    if (!b.read(args[3], a.rank) || b.type != c.type || b.rows() != problem.k ||
        b.cols() != problem.n)
      Py_RETURN_FALSE;
    problem.b = b.matrix();
  }
  StackAxis stack;
  if (a.rank == 3) {
    if (a.sizes[0] != c.sizes[0] || b.sizes[0] != c.sizes[0]) Py_RETURN_FALSE;
    stack = {c.sizes[0], a.strides[0], b.strides[0], c.strides[0]};
    problem.stack = &stack;
    problem.stack_rank = stack.size != 1;
  }
  Epilogue epilogue;
  if (args[5] != Py_None) {
    if (!bias.read(args[5], 1) || bias.type != c.type || bias.sizes[0] != problem.n)
      Py_RETURN_FALSE;
    epilogue.bias = with_plain_strides({bias.data, 0, bias.strides[0], bias.type}, 1, problem.n);
    problem.epilogue = &epilogue;
  }
  if (problem.m == 0 || problem.n == 0 || stack.size == 0) Py_RETURN_TRUE;
  const bool is_invariant = args[1] == Py_True;
  return compose_for_torch(args[0], is_invariant, [&](const CompositeHost& host) {
    return is_invariant ? multiply_past_padding(problem, host) : host.multiply(problem);
  });
}

bool is_single(DType type) { return type == DType::f32 || is_half(type); }

// torch_attend(threads, q, k, v, out, mask, is_causal, scale). All are (samples, heads, rows,
// columns). The mask broadcasts, and k and v may have fewer heads.
PyObject* attend_tensors(PyObject*, PyObject* const* args, Py_ssize_t count) {
  TensorView q, k, v, out, mask;
  if (count != 8 || !q.read(args[1], 4) || !k.read(args[2], 4) || !v.read(args[3], 4) ||
      !out.read(args[4], 4) || !PyFloat_Check(args[7]))
    Py_RETURN_FALSE;
  const Index samples = q.sizes[0], heads = q.sizes[1], key_heads = k.sizes[1];
  bool fits = is_single(q.type) && key_heads > 0 && heads % key_heads == 0 &&
              v.sizes[1] == key_heads && out.sizes[1] == heads && k.cols() == q.cols() &&
              v.rows() == k.rows() && out.rows() == q.rows() && out.cols() == v.cols() &&
              max(q.rows(), k.rows()) <= INT32_MAX;
  for (const TensorView* x : {&k, &v, &out}) fits &= x->type == q.type && x->sizes[0] == samples;
  Matrix mask_matrix;
  mask.strides[0] = mask.strides[1] = 0;
  if (args[5] != Py_None) {
    if (!mask.read(args[5], 4)) Py_RETURN_FALSE;
    fits &= is_single(mask.type) || mask.type == DType::boolean;
    const Index scores[] = {samples, heads, q.rows(), k.rows()};
    for (int axis = 0; axis < 4; ++axis)
      fits &= mask.sizes[axis] == 1 || mask.sizes[axis] == scores[axis];
    mask_matrix = {mask.data, mask.strides[2], mask.strides[3], mask.type};
  }
  if (!fits) Py_RETURN_FALSE;

  const Index group = heads / key_heads;
  const HeadAxis axes[] = {
      {samples, q.strides[0], k.strides[0], v.strides[0], mask.strides[0], out.strides[0]},
      {key_heads, group * q.strides[1], k.strides[1], v.strides[1], group * mask.strides[1],
       group * out.strides[1]},
      {group, q.strides[1], 0, 0, mask.strides[1], out.strides[1]}};
  const AttentionProblem problem{.queries = q.rows(),
                                 .keys = k.rows(),
                                 .depth = q.cols(),
                                 .width = v.cols(),
                                 .q = q.matrix(),
                                 .k = k.matrix(),
                                 .v = v.matrix(),
                                 .mask = mask_matrix,
                                 .out = out.matrix(),
                                 .scale = float(PyFloat_AS_DOUBLE(args[7])),
                                 .diagonal = args[6] == Py_True ? 0 : k.rows(),
                                 .heads = axes,
                                 .rank = group > 1 ? 3 : 2};
  return compose_for_torch(args[0], true,
                           [&](const CompositeHost& host) { return attend(problem, host); });
}

// torch_convolve(threads, image, weight, bias, out, strides, paddings, dilations). `out` may have
// any size. The weight is contiguous, and it and the bias have the accumulator's type.
PyObject* convolve_tensors(PyObject*, PyObject* const* args, Py_ssize_t count) {
  TensorView image, weight, bias, out;
  if (count != 8 || !image.read(args[1], 3, 5) || !weight.read(args[2], image.rank) ||
      !out.read(args[4], image.rank))
    Py_RETURN_FALSE;
  const int rank = image.rank - 2;
  const DType accumulator = image.type == DType::f64 ? DType::f64 : DType::f32;
  const Index channels = weight.sizes[1], filters = weight.sizes[0];
  const Index groups = channels > 0 ? image.sizes[1] / channels : 0;
  Index strides[3], paddings[3], dilations[3];
  if (!image.is_real() || out.type != image.type || weight.type != accumulator ||
      !weight.is_contiguous() || groups == 0 || image.sizes[1] != groups * channels ||
      filters == 0 || filters % groups != 0 || out.sizes[0] != image.sizes[0] ||
      out.sizes[1] != filters || !read_integers(args[5], rank, strides) ||
      !read_integers(args[6], rank, paddings) || !read_integers(args[7], rank, dilations))
    Py_RETURN_FALSE;

  ConvolutionProblem problem{};
  problem.samples = image.sizes[0];
  problem.groups = groups;
  problem.channels = channels;
  problem.filters = filters / groups;
  problem.image = {image.data, image.strides[0], image.strides[1], image.type};
  problem.out = {out.data, out.strides[0], out.strides[1], out.type};
  problem.weights = {weight.data, weight.strides[0], size_of(accumulator), accumulator};
  for (int level = 0; level < rank; ++level) {
    const int axis = 2 + level;
    if (weight.sizes[axis] < 1 || min(strides[level], dilations[level]) < 1 ||
        max(max(strides[level], dilations[level]), magnitude(paddings[level])) > INT32_MAX)
      Py_RETURN_FALSE;
    problem.axes[3 - rank + level] = {image.sizes[axis],   out.sizes[axis],  weight.sizes[axis],
                                      strides[level],      dilations[level], paddings[level],
                                      image.strides[axis], out.strides[axis]};
  }
  if (args[3] != Py_None) {
    if (!bias.read(args[3], 1) || bias.type != accumulator || bias.sizes[0] != filters)
      Py_RETURN_FALSE;
    problem.bias = {bias.data, bias.strides[0], 0, accumulator};
  }
  return compose_for_torch(args[0], true,
                           [&](const CompositeHost& host) { return convolve(problem, host); });
}

bool read_dense(PyObject* capsule, int rank, TensorView& tensor) {
  return tensor.read(capsule, rank) && tensor.is_real() && tensor.is_contiguous();
}

// torch_activate(threads, values, out, activation), on vectors. The last is a place in ACTIVATIONS.
PyObject* activate_tensor(PyObject*, PyObject* const* args, Py_ssize_t count) {
  TensorView in, out;
  int place = 0;
  if (count != 4 || !read_dense(args[1], 1, in) || !read_dense(args[2], 1, out) ||
      in.type != out.type || in.sizes[0] != out.sizes[0] ||
      !read_integer(args[3], 0, int(std::size(activation_names)) - 2, place))
    Py_RETURN_FALSE;
  return compose_for_torch(args[0], true, [&](const CompositeHost& host) {
    return activate_each({in.data, in.type}, {out.data, out.type}, in.sizes[0],
                         Activation(place + 1), host);
  });
}

// torch_sum(threads, terms, out, divisor): from (outer, length, inner) to (outer, inner).
PyObject* sum_tensor(PyObject*, PyObject* const* args, Py_ssize_t count) {
  TensorView in, out;
  if (count != 4 || !read_dense(args[1], 3, in) || !read_dense(args[2], 2, out) ||
      is_half(in.type) || is_half(out.type) || in.sizes[0] != out.rows() ||
      in.cols() != out.cols() || !PyFloat_Check(args[3]))
    Py_RETURN_FALSE;
  const AxisSum sum{{in.data, in.type}, {out.data, out.type}, in.sizes[0],
                    in.sizes[1],        in.sizes[2],          PyFloat_AS_DOUBLE(args[3])};
  return compose_for_torch(args[0], true,
                           [&](const CompositeHost& host) { return sum_along_axis(sum, host); });
}

// torch_softmax(threads, scores, out), along the rows of a matrix.
PyObject* softmax_tensor(PyObject*, PyObject* const* args, Py_ssize_t count) {
  TensorView in, out;
  if (count != 3 || !read_dense(args[1], 2, in) || !read_dense(args[2], 2, out) ||
      !is_single(in.type) || in.type != out.type || in.rows() != out.rows() ||
      in.cols() != out.cols())
    Py_RETURN_FALSE;
  return compose_for_torch(args[0], true, [&](const CompositeHost& host) {
    return softmax_of_rows({in.data, in.type}, {out.data, out.type}, in.rows(), in.cols(), host);
  });
}

}  // namespace

bool add_torch_operators(PyObject* module) {
  static PyMethodDef functions[] = {
      {"torch_multiply", as_method(multiply_tensors), METH_FASTCALL, nullptr},
      {"torch_attend", as_method(attend_tensors), METH_FASTCALL, nullptr},
      {"torch_convolve", as_method(convolve_tensors), METH_FASTCALL, nullptr},
      {"torch_activate", as_method(activate_tensor), METH_FASTCALL, nullptr},
      {"torch_sum", as_method(sum_tensor), METH_FASTCALL, nullptr},
      {"torch_softmax", as_method(softmax_tensor), METH_FASTCALL, nullptr},
      {}};
  return PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace gemmkit::bindings
