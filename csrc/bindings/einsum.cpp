// einsum: any number of operands, multiplied two at a time.
#include "bindings/subscripts.h"
#include "bindings/tensors.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <tuple>

#include "composite/contraction.h"

namespace gemmkit::bindings {
namespace {

// An intermediate that NumPy's own loop would do without may be this much larger than any operand.
constexpr double max_growth = 16, free_elements = 1 << 23;

// It owns a reference to the array of each term.
class Einsum : public Expression {
 public:
  Einsum(const EinsumKeywords& keywords, const TensorCall& call)
      : keywords_(keywords), call_(call) {}

  // Whether an index is summed over two operands, or the result is an outer product.
  bool has_product() const {
    IndexSet once = 0, shared = 0;
    for (int i = 0; i < count; ++i)
      shared |= once & terms[i].index_set(), once |= terms[i].index_set();
    const IndexSet kept = result.index_set();
    const auto has_own = [&](const Term& term) { return term.index_set() & kept & ~shared; };
    return (shared & ~kept) || std::count_if(terms, terms + count, has_own) > 1;
  }

  PyObject* evaluate() {
    NPY_ORDER order = NPY_KEEPORDER;
    if (!choose_type() || !fits_out() ||
        (keywords_.order && !PyArray_OrderConverter(keywords_.order, &order)))
      return PyErr_Clear(), declined();
    PyArrayObject* inputs[max_factors];
    for (int i = 0; i < count; ++i) inputs[i] = terms[i].array;
    PyArrayObject* const out = call_.out;
    const bool is_direct = out && PyArray_EquivTypes(PyArray_DESCR(out), type_) &&
                           can_write_beside(out, inputs, count);
    int inside_out[NPY_MAXDIMS];
    int listed = is_direct ? 0 : lay_out_as_numpy(order, inside_out);
    Outcome outcome = reduce_to_two();
    if (outcome != Outcome::done) return outcome == Outcome::declined ? declined() : nullptr;
    if (!is_direct && (out || (order == NPY_KEEPORDER && !call_.is_hooked)))
      listed = lay_out_as_matrices(inside_out, listed);
    result.array = is_direct ? as_array(Py_NewRef(as_object(out)))
                             : allocate(result, type_, inside_out, listed);
    if (!result.array) return nullptr;
    outcome = multiply(terms[0], &terms[1], result);
    // Unlike dot, einsum returns an `out` without dimensions itself.
    PyObject* delivered = deliver(outcome, result.array, out);
    if (!out || !delivered || outcome != Outcome::done) return delivered;
    Py_DECREF(delivered);
    return Py_NewRef(as_object(out));
  }

 private:
  double elements_of(IndexSet indices) const {
    double product = 1;
    for (; indices; indices &= indices - 1) product *= double(sizes[std::countr_zero(indices)]);
    return product;
  }

  // As NumPy's iterator does, for which `out` is an operand that is read too.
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

  // `inside_out` lists the term's axes from the innermost in memory; others in it are skipped.
  PyArrayObject* allocate(const Term& term, PyArray_Descr* type, const int* inside_out,
                          int listed) const {
    npy_intp shape[NPY_MAXDIMS], strides[NPY_MAXDIMS], stride = PyDataType_ELSIZE(type);
    for (int place = 0; place < listed; ++place) {
      const int axis = inside_out ? inside_out[place] : listed - 1 - place;
      if (axis >= term.rank) continue;
      shape[axis] = sizes[term.indices[axis]], strides[axis] = stride;
      stride = saturating_product(stride, max<Index>(shape[axis], 1));
    }
    Py_INCREF(type);
    return as_array(
        PyArray_NewFromDescr(&PyArray_Type, type, term.rank, shape, strides, nullptr, 0, nullptr));
  }

  // NumPy iterates over the result's axes and then over the summed letters, in alphabetical order.
  // Returns how many axes it has listed for `allocate`.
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
  int lay_out_as_matrices(int* inside_out, int listed) const {
    constexpr double large_work = 1 << 22;
    const IndexSet a = terms[0].index_set(), b = terms[1].index_set();
    if (result.rank < 3 || elements_of(a | b) < large_work) return listed;
    int* const end = std::remove_if(inside_out, inside_out + listed,
                                    [&](int axis) { return axis >= result.rank; });
    if (std::is_sorted(inside_out, end) || std::is_sorted(inside_out, end, std::greater()))
      return result.rank;
    const auto owners = [&](int axis) {
      return (a >> result.indices[axis] & 1) + 2 * (b >> result.indices[axis] & 1);
    };
    // The columns are those of the operand whose own rows they continue, and else b's.
    const auto has_unit_stride = [&](const Term& term, IndexSet other) {
      return std::any_of(result.indices, result.indices + result.rank, [&](int index) {
        return !(other >> index & 1) && term.stride(index) == PyArray_ITEMSIZE(term.array);
      });
    };
    const bool swaps = has_unit_stride(terms[0], b) && !has_unit_stride(terms[1], a);
    std::ranges::sort(inside_out, end, {}, [&](int axis) {
      const int owner = owners(axis), group = owner == 3 ? 2 : (owner == 1) != swaps;
      return std::tuple(group, magnitude(terms[owner == 2].stride(result.indices[axis])), -axis);
    });
    return result.rank;
  }

  // Without `b`, it only sums `a`.
  Outcome multiply(const Term& a, const Term* b, const Term& c) const {
    static constexpr Byte one = 1;
    Contraction product(
        corner_of(a.array),
        b ? corner_of(b->array) : Matrix{const_cast<Byte*>(&one), 0, 0, DType::boolean},
        corner_of(c.array));
    const IndexSet all = a.index_set() | (b ? b->index_set() : 0), kept = c.index_set();
    if (elements_of(all) >= double(largest_index)) return Outcome::declined;
    for (IndexSet left = all; left; left &= left - 1) {
      const int index = std::countr_zero(left);
      const Index in_b = b ? b->stride(index) : 0;
      kept >> index & 1 ? product.keep(sizes[index], a.stride(index), in_b, c.stride(index))
                        : product.sum_over(sizes[index], a.stride(index), in_b);
    }
    const Problem& problem = product.lower(is_strict_);
    if (call_.is_hooked && is_pair_ && &c == &result && is_quicker_in_numpy(problem, false))
      return Outcome::declined;
    return run(call_.options, nullptr,
               [&](runtime::Call& engine) { return engine.multiply(problem); });
  }

  // Replaces `a` with its product by `b`, of which only the `needed` indices are kept. Those of
  // both come first, so that the new array is a stack of matrices.
  Outcome absorb(Term& a, const Term* b, IndexSet needed) {
    Term product{nullptr, 0, {}};
    const auto take = [&](const Term& from, IndexSet wanted) {
      for (int axis = 0; axis < from.rank; ++axis)
        if (const IndexSet bit = IndexSet{1} << from.indices[axis]; wanted & needed & bit)
          product.indices[product.rank++] = from.indices[axis], needed ^= bit;
    };
    if (b) take(a, b->index_set());
    take(a, needed);
    if (b) take(*b, needed);
    if (call_.is_hooked && !is_strict_ && elements_of(product.index_set()) > max_elements_)
      return Outcome::declined;
    // Half precision is rounded once, at the end.
    product.array = allocate(product, type_->type_num == NPY_HALF ? builtin_type(NPY_FLOAT) : type_,
                             nullptr, product.rank);
    if (!product.array) return Outcome::failed;
    const Outcome outcome = multiply(a, b, product);
    Py_DECREF(std::exchange(a, product).array);
    return outcome;
  }

  FactorPair pair_for(int step, const IndexSet* sets) const {
    if (keywords_.path) {
      PyObject* pair = PyList_GET_ITEM(keywords_.path, step);
      return {int(PyLong_AsLong(PyTuple_GET_ITEM(pair, 0))),
              int(PyLong_AsLong(PyTuple_GET_ITEM(pair, 1)))};
    }
    // In strict mode the order, and so the bits, must not depend on the size of a batch.
    constexpr double assumed_size = 16;
    double lengths[NPY_MAXDIMS];
    for (int index = 0; index < index_count; ++index)
      lengths[index] = is_strict_ ? assumed_size : double(sizes[index]);
    return next_pair(sets, count, result.index_set(), lengths);
  }

  Outcome reduce_to_two() {
    const IndexSet kept = result.index_set();
    IndexSet sets[max_factors];
    is_pair_ = count == 2;
    max_elements_ = max(free_elements, max_growth * elements_of(kept));
    for (int i = 0; i < count; ++i) {
      PyArrayObject* readable = readable_as(terms[i].array, type_);
      if (!readable) return Outcome::failed;
      Py_DECREF(std::exchange(terms[i].array, readable));
      max_elements_ = max(max_elements_, max_growth * elements_of(sets[i] = terms[i].index_set()));
    }
    Outcome outcome = Outcome::done;
    for (int i = 0; i < count && outcome == Outcome::done; ++i)
      if (const IndexSet needed = needed_after(sets, count, {i, i}, kept); sets[i] & ~needed)
        is_pair_ = false, outcome = absorb(terms[i], nullptr, sets[i] &= needed);
    for (int step = 0; count > 2 && outcome == Outcome::done; ++step) {
      const auto [first, second] = pair_for(step, sets);
      outcome =
          absorb(terms[first], &terms[second], needed_after(sets, count, {first, second}, kept));
      sets[first] = terms[first].index_set();
      // The product goes to the end of the list, as a path expects.
      Py_DECREF(terms[second].array);
      std::copy(terms + second + 1, terms + count, terms + second);
      std::copy(sets + second + 1, sets + count--, sets + second);
      std::rotate(terms + first, terms + first + 1, terms + count);
      std::rotate(sets + first, sets + first + 1, sets + count);
    }
    return outcome;
  }

  const EinsumKeywords& keywords_;
  const TensorCall& call_;
  const bool is_strict_ = call_.is_strict();
  PyArray_Descr* type_ = nullptr;  // Borrowed.
  double max_elements_ = 0;
  bool is_pair_ = false;  // NumPy would multiply the same two operands.
};

// einsum(args, out, dtype, order, casting, path, threads, strict, workspace)
PyObject* einsum(PyObject*, PyObject* const* args, Py_ssize_t count) {
  TensorCall call;
  if (count != 9 || !PyTuple_Check(args[0]) || (args[1] != Py_None && !as_plain_array(args[1])) ||
      !read_tensor_call(args[1], args + 6, call))
    return declined();
  const auto given = [&](int place) { return args[place] == Py_None ? nullptr : args[place]; };
  return run_einsum(PySequence_Fast_ITEMS(args[0]), PyTuple_GET_SIZE(args[0]),
                    {given(2), given(3), args[4], given(5)}, call);
}

}  // namespace

PyObject* run_einsum(PyObject* const* args, Py_ssize_t count, const EinsumKeywords& keywords,
                     const TensorCall& call) {
  if (count < 3) return declined();
  const bool has_string = PyUnicode_Check(args[0]) || PyBytes_Check(args[0]);
  const Py_ssize_t operands = has_string ? count - 1 : count / 2;
  if (operands < 2 || operands >= max_factors) return declined();
  Einsum sum(keywords, call);
  for (; sum.count < operands; ++sum.count) {
    PyObject* operand = args[has_string ? sum.count + 1 : 2 * sum.count];
    PyObject* array = as_plain_array(operand) ? Py_NewRef(operand)
                      : call.is_hooked        ? PyArray_FROM_O(operand)
                                              : nullptr;
    if (!(sum.terms[sum.count].array = as_array(array))) break;
  }
  const bool is_read = sum.count == operands &&
                       (has_string ? sum.read_string(args[0]) : sum.read_lists(args, count));
  PyObject* result = is_read && sum.has_product() ? sum.evaluate()
                     : PyErr_Occurred()           ? nullptr
                                                  : declined();
  // Not in a destructor: see bindings/run.h.
  for (int i = 0; i < sum.count; ++i) Py_DECREF(sum.terms[i].array);
  return result;
}

bool add_einsum(PyObject* module) {
  static PyMethodDef functions[] = {{"einsum", as_method(einsum), METH_FASTCALL, nullptr}, {}};
  return PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace gemmkit::bindings
