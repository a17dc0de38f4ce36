#include "bindings/api/subscripts.h"

#include <algorithm>
#include <numeric>
#include <string_view>

#include "bindings/api/tensors.h"

namespace gemmkit::bindings {
namespace {

bool is_list_or_tuple(PyObject* x) { return PyList_CheckExact(x) || PyTuple_CheckExact(x); }

bool names_search(PyObject* x) { return is_word(x, "greedy") || is_word(x, "optimal"); }

// Negative for anything but an integer.
Py_ssize_t read_position(PyObject* x) {
  return PyLong_CheckExact(x) || PyArray_IsScalar(x, Integer) ? PyNumber_AsSsize_t(x, nullptr) : -1;
}

}  // namespace

bool Optimize::read(PyObject* value, int count) {
  if (!value || value == Py_None || PyBool_Check(value) || names_search(value)) return true;
  if (!is_list_or_tuple(value) || PySequence_Fast_GET_SIZE(value) < 2) return false;
  PyObject* const* items = PySequence_Fast_ITEMS(value);
  const Py_ssize_t size = PySequence_Fast_GET_SIZE(value);
  if (is_word(items[0], "einsum_path")) return read_path(items + 1, size - 1, count);
  if (size != 2 || !names_search(items[0])) return false;
  max_elements =
      PyFloat_Check(items[1]) ? PyFloat_AS_DOUBLE(items[1]) : double(read_position(items[1]));
  return max_elements >= 0;
}

// Each step takes operands from a list by their positions, and puts their product at its end.
bool Optimize::read_path(PyObject* const* steps, Py_ssize_t step_count, int count) {
  uint8_t open[max_factors];
  std::iota(open, open + count, uint8_t{0});
  int left = count;
  has_order = true;
  for (Py_ssize_t step = 0; step < step_count; ++step) {
    if (!is_list_or_tuple(steps[step])) return false;
    uint64_t taken = 0;
    const Py_ssize_t size = PySequence_Fast_GET_SIZE(steps[step]);
    for (Py_ssize_t i = 0; i < size; ++i) {
      const Py_ssize_t position = read_position(PySequence_Fast_GET_ITEM(steps[step], i));
      if (position < 0 || position >= left || taken >> position & 1) return false;
      taken |= uint64_t{1} << position;
    }
    if (size == 0) return false;
    has_order &= size == 2;
    if (has_order) {
      const int first = lowest_index(taken), second = lowest_index(taken & (taken - 1));
      order[step] = {open[first], open[second]};
      std::copy(open + second + 1, open + left, open + second);
      std::copy(open + first + 1, open + left - 1, open + first);
      open[left - 2] = uint8_t(count + step);
    }
    left -= int(size) - 1;
  }
  return left == 1;
}

IndexSet Expression::ellipsis_indices() const {
  IndexSet set = 0;
  for (int axis = 0; axis < broadcast_rank_; ++axis) set |= only(index_of_[letters + axis] - 1);
  return set;
}

bool Expression::add_term(const Written& written, Term& term) {
  int ellipses = 0;
  for (int place = 0; place < written.count; ++place) ellipses += written.labels[place] == ellipsis;
  int spare = PyArray_NDIM(term.array) - (written.count - ellipses);
  if (ellipses > 1 || spare < 0 || (spare > 0 && !ellipses)) return false;
  broadcast_rank_ = max(broadcast_rank_, spare);
  if (ellipses) with_ellipsis |= uint64_t{1} << (&term - terms);
  term.rank = 0;
  const auto add_axis = [&](int label) {
    if (!index_of_[label]) {
      if (index_count == NPY_MAXDIMS) return false;
      sizes[index_count] = 1;
      labels[index_count] = uint8_t(label);
      index_of_[label] = uint8_t(++index_count);
    }
    const int index = index_of_[label] - 1;
    const Index size = PyArray_DIM(term.array, term.rank);
    // Arrays broadcast against each other, but the axes of a diagonal do not.
    for (int axis = 0; axis < term.rank; ++axis)
      if (term.indices[axis] == index && PyArray_DIM(term.array, axis) != size) return false;
    term.indices[term.rank++] = uint8_t(index);
    if (sizes[index] == 1) sizes[index] = size;
    return size == 1 || size == sizes[index];
  };
  for (int place = 0; place < written.count; ++place) {
    const int label = written.labels[place];
    if (label == ellipsis) {
      while (spare > 0)
        if (!add_axis(letters + --spare)) return false;
      continue;
    }
    repeated_ |= seen_ & uint64_t{1} << label;
    seen_ |= uint64_t{1} << label;
    if (!add_axis(label)) return false;
  }
  return true;
}

// Without a written one, the result has the broadcast axes and then the letters that occur once.
bool Expression::add_result(const Written* written) {
  Written implied;
  if (!written) {
    implied.labels[implied.count++] = ellipsis;
    for (uint64_t once = seen_ & ~repeated_; once; once &= once - 1)
      implied.labels[implied.count++] = int8_t(__builtin_ctzll(once));
    written = &implied;
  }
  uint64_t unused = seen_;
  bool has_ellipsis = false;
  result.rank = 0;
  for (int place = 0; place < written->count; ++place) {
    const int label = written->labels[place];
    if (label == ellipsis) {
      if (has_ellipsis) return false;
      has_ellipsis = true;
      for (int axis = broadcast_rank_; axis-- > 0;)
        result.indices[result.rank++] = index_of_[letters + axis] - 1;
    } else {
      if (!(unused >> label & 1)) return false;
      unused ^= uint64_t{1} << label;
      result.indices[result.rank++] = index_of_[label] - 1;
    }
  }
  return has_ellipsis || broadcast_rank_ == 0;
}

bool Expression::read_string(PyObject* subscripts) {
  if (!PyBytes_Check(subscripts) && !PyUnicode_IS_ASCII(subscripts)) return false;
  std::string_view text =
      PyBytes_Check(subscripts)
          ? std::string_view(PyBytes_AS_STRING(subscripts), PyBytes_GET_SIZE(subscripts))
          : std::string_view(static_cast<const char*>(PyUnicode_DATA(subscripts)),
                             PyUnicode_GET_LENGTH(subscripts));
  const auto take = [&](std::string_view token) {
    const bool is_next = text.starts_with(token);
    if (is_next) text.remove_prefix(token.size());
    return is_next;
  };
  // Stops at anything that is no label.
  const auto take_labels = [&] {
    Written written;
    while (!text.empty() && written.count < NPY_MAXDIMS) {
      const char c = text[0];
      if (('A' <= c && c <= 'Z') || ('a' <= c && c <= 'z')) {
        written.labels[written.count++] = int8_t(c <= 'Z' ? c - 'A' : c - 'a' + 26);
        text.remove_prefix(1);
      } else if (take("...")) {
        written.labels[written.count++] = ellipsis;
      } else if (!take(" ")) {
        break;
      }
    }
    return written;
  };
  for (int place = 0; place < count; ++place)
    if ((place > 0 && !take(",")) || !add_term(take_labels(), terms[place])) return false;
  if (text.empty()) return add_result(nullptr);
  if (!take("->")) return false;
  const Written written = take_labels();
  return text.empty() && add_result(&written);
}

bool Expression::read_lists(PyObject* const* args, Py_ssize_t arg_count) {
  const auto read = [](PyObject* sequence, Written& written) {
    if (PyIter_Check(sequence)) return false;  // NumPy might have to read it again.
    PyObject* items = PySequence_Fast(sequence, "");
    bool is_valid = items && PySequence_Fast_GET_SIZE(items) <= NPY_MAXDIMS;
    for (; is_valid && written.count < PySequence_Fast_GET_SIZE(items); ++written.count) {
      PyObject* item = PySequence_Fast_GET_ITEM(items, written.count);
      const Py_ssize_t label = item == Py_Ellipsis ? ellipsis : read_position(item);
      is_valid = item == Py_Ellipsis || (0 <= label && label < letters);
      written.labels[written.count] = int8_t(label);
    }
    Py_XDECREF(items);
    PyErr_Clear();
    return is_valid;
  };
  for (int place = 0; place < count; ++place)
    if (Written written; !read(args[2 * place + 1], written) || !add_term(written, terms[place]))
      return false;
  if (arg_count % 2 == 0) return add_result(nullptr);
  Written written;
  return read(args[arg_count - 1], written) && add_result(&written);
}

}  // namespace gemmkit::bindings
