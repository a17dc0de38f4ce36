// einsum: any number of operands, multiplied two at a time.
#include "bindings/api/matrix_unit.h"
#include "bindings/api/subscripts.h"
#include "bindings/api/tensors.h"

#include <algorithm>
#include <functional>
#include <optional>

#include "composite/contraction.h"
#include "composite/result_layout.h"

namespace gemmkit::bindings {
namespace {

// One call of einsum. It owns a reference to the array of each term.
class Einsum : public Expression {
 public:
  Einsum(const EinsumKeywords& keywords, const TensorCall& call)
      : keywords_(keywords), call_(call) {}

  // Null with an exception, or NotImplemented.
  PyObject* evaluate() {
    for (int i = 0; i < count; ++i) {
      shared_ |= all_ & terms[i].index_set();
      all_ |= terms[i].index_set();
    }
    kept_ = result.index_set();
    NPY_ORDER order = NPY_KEEPORDER;
    if (!has_product() || is_too_small_to_plan() || !choose_type() || !fits_out() ||
        !optimize_.read(keywords_.optimize, count) ||
        (keywords_.order && !PyArray_OrderConverter(keywords_.order, &order))) {
      PyErr_Clear();
      return declined();
    }
    PyArrayObject* inputs[max_factors];
    for (int i = 0; i < count; ++i) inputs[i] = terms[i].array;
    PyArrayObject* const out = call_.out;
    writes_out_ = out && PyArray_EquivTypes(PyArray_DESCR(out), type_) &&
                  can_write_beside(out, inputs, count);
    if (!writes_out_) listed_ = lay_out_as_numpy(order, inside_out_);
    may_regroup_ = !writes_out_ && (out || (order == NPY_KEEPORDER && !replaces_numpys_loop()));
    for (int i = 0; i < count; ++i) {
      PyArrayObject* readable = readable_as(terms[i].array, type_);
      if (!readable) return nullptr;
      Py_DECREF(terms[i].array);
      terms[i].read_from(readable);
    }
    if (may_use_numpys_unit() && is_for_numpys_unit()) return declined();
    result.array = nullptr;
    const bool is_one_step = (count == 2 && all_ == (shared_ | kept_)) || elements(all_) == 0;
    const std::optional<Outcome> as_pair = is_one_step ? multiply_pair() : std::nullopt;
    const Outcome outcome = as_pair ? *as_pair : multiply_network();
    if (!result.array) return outcome == Outcome::declined ? declined() : nullptr;
    // Unlike dot, einsum returns an `out` without dimensions itself.
    PyObject* delivered = deliver(outcome, result.array, out);
    if (!out || !delivered || outcome != Outcome::done) return delivered;
    Py_DECREF(delivered);
    return Py_NewRef(as_object(out));
  }

 private:
  double elements(IndexSet indices) const { return elements_of(indices, sizes); }

  // With `optimize`, NumPy runs Python code, whose results have no fixed layout.
  bool replaces_numpys_loop() const { return call_.is_hooked && !keywords_.optimize; }

  // Whether an index is summed, or the result is an outer product.
  bool has_product() const {
    const auto has_own = [&](const Term& term) { return term.index_set() & ~shared_; };
    return all_ != kept_ || std::count_if(terms, terms + count, has_own) > 1;
  }

  // Two operands take several steps if one has a summed index of its own. NumPy's loop has summed a
  // few terms before those steps are planned.
  bool is_too_small_to_plan() const {
    constexpr double max_terms = 512;
    return replaces_numpys_loop() && !is_strict_ && count == 2 && all_ != (shared_ | kept_) &&
           elements(all_) <= max_terms;
  }

  // Promotes the types as NumPy's iterator does, which counts `out` among the inputs.
  bool choose_type() {
    PyArray_Descr *given[max_factors + 1], *chosen = nullptr;
    int all = 0;
    for (; all < count; ++all) given[all] = PyArray_DESCR(terms[all].array);
    if (call_.out) given[all++] = PyArray_DESCR(call_.out);
    NPY_CASTING casting = NPY_SAFE_CASTING;
    if ((keywords_.casting && !PyArray_CastingConverter(keywords_.casting, &casting)) ||
        (keywords_.dtype && !PyArray_DescrConverter2(keywords_.dtype, &chosen)))
      return false;
    if (!chosen && std::count(given, given + all, given[0]) == all) Py_INCREF(chosen = given[0]);
    if (!chosen && !(chosen = PyArray_ResultType(0, nullptr, all, given))) return false;
    const int number = chosen->type_num;
    const bool is_plain =
        PyTypeNum_ISNUMBER(number) && (!keywords_.dtype || PyArray_ISNBO(chosen->byteorder));
    Py_DECREF(chosen);
    DType engine_type;
    if (!is_plain || !read_type(type_ = builtin_type(number), engine_type)) return false;
    const auto can_cast = [&](PyArray_Descr* from, PyArray_Descr* to) {
      return from == to || PyArray_CanCastTypeTo(from, to, casting);
    };
    return std::all_of(given, given + all,
                       [&](PyArray_Descr* own) { return can_cast(own, type_); }) &&
           (!call_.out || can_cast(type_, given[count]));
  }

  bool fits_out() const {
    Extent extent;
    for (int i = 0; i < count; ++i)
      if (!stays_in_buffer(terms[i].array, extent)) return false;
    PyArrayObject* const out = call_.out;
    if (!out) return true;
    if (PyArray_NDIM(out) != result.rank || !is_plainly_writable(out) ||
        !stays_in_buffer(out, extent))
      return false;
    for (int axis = 0; axis < result.rank; ++axis)
      if (PyArray_DIM(out, axis) != sizes[result.indices[axis]]) return false;
    return true;
  }

  // Takes `out`, or allocates an array. False with an exception set.
  bool provide_result() {
    if (writes_out_) {
      result.read_from(as_array(Py_NewRef(as_object(call_.out))));
      return true;
    }
    npy_intp shape[NPY_MAXDIMS], strides[NPY_MAXDIMS], stride = PyDataType_ELSIZE(type_);
    for (int place = 0; place < listed_; ++place) {
      const int axis = inside_out_[place];
      if (axis >= result.rank) continue;
      shape[axis] = sizes[result.indices[axis]];
      strides[axis] = stride;
      stride = saturating_product(stride, max<Index>(shape[axis], 1));
    }
    Py_INCREF(type_);
    PyObject* array = PyArray_NewFromDescr(&PyArray_Type, type_, result.rank, shape, strides,
                                           nullptr, 0, nullptr);
    if (array) result.read_from(as_array(array));
    return array;
  }

  // NumPy iterates over the result's axes and then over the summed letters, in alphabetical order.
  // Returns how many axes it has listed.
  int lay_out_as_numpy(NPY_ORDER order, int* inside_out) const {
    const auto is_fortran = [](const Term& term) { return PyArray_IS_F_CONTIGUOUS(term.array); };
    if (order == NPY_ANYORDER)
      order = std::all_of(terms, terms + count, is_fortran) ? NPY_FORTRANORDER : NPY_CORDER;
    for (int axis = 0; axis < result.rank; ++axis)
      inside_out[axis] = order == NPY_CORDER ? result.rank - 1 - axis : axis;
    if (order != NPY_KEEPORDER || result.rank < 2) return result.rank;
    uint8_t iterated[NPY_MAXDIMS], *end = std::copy_n(result.indices, result.rank, iterated);
    const IndexSet kept = result.index_set();
    for (int index = 0; index < index_count; ++index)
      if (!(kept >> index & 1)) *end++ = uint8_t(index);
    std::sort(iterated + result.rank, end, [&](int x, int y) { return labels[x] < labels[y]; });
    order_as_iterator(
        index_count, count, [&](int term, int axis) { return terms[term].stride(iterated[axis]); },
        inside_out);
    return index_count;
  }

  // "K" allows any order of axes. NumPy's may interleave rows, columns and stack, which costs a
  // large product half of its speed, so they are regrouped. A C or Fortran order is kept.
  // With `optimize` they always are, as NumPy's own are then.
  // describe(which) gives a NamedTensor for one of the last two factors.
  template <class Describe>
  void lay_out_as_matrices(Describe describe) {
    constexpr double large_work = 1 << 22;
    if (!may_regroup_ || result.rank < 3) return;
    const NamedTensor last[] = {describe(0), describe(1)};
    const bool is_free = keywords_.optimize && keywords_.optimize != Py_False;
    if (!is_free && elements(last[0].index_set() | last[1].index_set()) < large_work) return;
    int* const end = std::remove_if(inside_out_, inside_out_ + listed_,
                                    [&](int axis) { return axis >= result.rank; });
    listed_ = result.rank;
    if (!is_free &&
        (std::is_sorted(inside_out_, end) || std::is_sorted(inside_out_, end, std::greater())))
      return;
    order_as_matrices(last[0], last[1], result.indices, result.rank, inside_out_);
  }

  // Runs two terms as one product. If an index is empty it serves for more terms too, since the
  // first two already give zeros. Returns nothing if a Network would do better; it is not inlined,
  // so that its large frame is off the stack when that runs.
  [[gnu::noinline]] std::optional<Outcome> multiply_pair() {
    if (elements(all_) >= double(largest_index)) return Outcome::declined;
    lay_out_as_matrices([&](int which) -> NamedTensor { return terms[which]; });
    if (!provide_result()) return Outcome::failed;
    const Term &a = terms[0], &b = terms[1];
    Contraction product(a.corner(), b.corner(), result.corner());
    for (IndexSet left = all_; left; left &= left - 1) {
      const int index = lowest_index(left);
      if (has_index(kept_, index))
        product.keep(sizes[index], a.stride(index), b.stride(index), result.stride(index));
      else
        product.sum_over(sizes[index], a.stride(index), b.stride(index));
    }
    const Problem& problem = product.lower(is_strict_);
    if (replaces_numpys_loop() && is_quicker_in_numpy(problem, false)) return Outcome::declined;
    if (Network::may_improve(problem)) return std::nullopt;
    const auto multiply = [&](runtime::Call& engine) { return engine.multiply(problem); };
    return run(call_.options, call_.warns_as, multiply, call_.handlers_while_writing(result.data));
  }

  // It points into `factors`.
  TensorSum as_sum(const NamedTensor** factors) const {
    for (int i = 0; i < count; ++i) factors[i] = &terms[i];
    TensorSum sum{.factors = factors,
                  .count = count,
                  .lengths = sizes,
                  .kept = kept_,
                  .type = {},
                  .is_strict = is_strict_,
                  .order = optimize_.has_order ? optimize_.order : nullptr,
                  .ellipsis = ellipsis_indices(),
                  .with_ellipsis = with_ellipsis,
                  .max_elements = optimize_.max_elements};
    read_type(type_, sum.type);
    return sum;
  }

  // Without `optimize`, NumPy's einsum never calls its BLAS.
  [[gnu::noinline]] bool is_for_numpys_unit() const {
    const NamedTensor* factors[max_factors];
    return call_.is_hooked && keywords_.optimize && suits_matrix_unit(as_sum(factors));
  }

  [[gnu::noinline]] Outcome multiply_network() {
    const NamedTensor* factors[max_factors];
    return run_network(as_sum(factors), call_, [&](const Network& network) -> const NamedTensor* {
      if (result.array) return &result;
      intptr_t shapes[2][max_indices], strides[2][max_indices];
      lay_out_as_matrices(
          [&](int which) { return network.last_factor(which, shapes[which], strides[which]); });
      return provide_result() ? &result : nullptr;
    });
  }

  const EinsumKeywords& keywords_;
  const TensorCall& call_;
  const bool is_strict_ = call_.is_strict();
  Optimize optimize_;
  IndexSet all_ = 0, shared_ = 0, kept_ = 0;  // Of any term, of several, and of the result.
  PyArray_Descr* type_ = nullptr;             // Borrowed.
  bool writes_out_ = false, may_regroup_ = false;
  // The axes of a new result, from the innermost in memory. Others among them are skipped.
  int inside_out_[NPY_MAXDIMS], listed_ = 0;
};

// einsum(args, out, dtype, order, casting, optimize, threads, strict, workspace)
PyObject* einsum(PyObject*, PyObject* const* args, Py_ssize_t count) {
  TensorCall call;
  if (count != 9 || !PyTuple_Check(args[0]) || (args[1] != Py_None && !as_plain_array(args[1])) ||
      !read_tensor_call(args[1], args + 6, call))
    return declined();
  const auto given = [&](int place) { return args[place] == Py_None ? nullptr : args[place]; };
  return run_einsum(PySequence_Fast_ITEMS(args[0]), PyTuple_GET_SIZE(args[0]),
                    {given(2), given(3), args[4], args[5]}, call);
}

}  // namespace

PyObject* run_einsum(PyObject* const* args, Py_ssize_t count, const EinsumKeywords& keywords,
                     const TensorCall& call) {
  if (count < 3) return declined();
  const bool has_string = has_string_subscripts(args);
  const Py_ssize_t operands = has_string ? count - 1 : count / 2;
  if (operands < 2 || operands >= max_factors) return declined();
  Einsum sum(keywords, call);
  for (; sum.count < operands; ++sum.count) {
    PyObject* operand = args[has_string ? sum.count + 1 : 2 * sum.count];
    // NumPy's loop ignores a subclass, but its Python code does not.
    if (keywords.optimize ? !as_plain_array(operand) : !PyArray_Check(operand)) break;
    sum.terms[sum.count].read_from(as_array(Py_NewRef(operand)));
  }
  const bool is_read = sum.count == operands &&
                       (has_string ? sum.read_string(args[0]) : sum.read_lists(args, count));
  PyObject* result = is_read ? sum.evaluate() : declined();
  // Not in a destructor: see bindings/common/run.h.
  for (int i = 0; i < sum.count; ++i) Py_DECREF(sum.terms[i].array);
  return result;
}

bool add_einsum(PyObject* module) {
  static PyMethodDef functions[] = {{"einsum", as_method(einsum), METH_FASTCALL, nullptr}, {}};
  return PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace gemmkit::bindings
