// Hooks for np.linalg. Its functions reach LAPACK through the loops of private ufuncs, which are
// replaced. A call with plain arrays and no option also skips the function's Python code, which
// takes longer than a small matrix does.
#include "bindings/api/linalg.h"
#include "bindings/api/matrix_unit.h"
#include "bindings/hooks/hooks.h"

#include <string_view>
#include <utility>

namespace gemmkit::bindings {
namespace {

using Fn = LinalgFunction;
using Kind = LinalgVariant;

struct LapackUfunc {
  const char* name;
  std::string_view signature;
  Fn function;
  Kind variant;
  std::string_view operands;  // Which of linalg/'s operands each of its arguments is.
};

// NumPy 2.0 has one QR and one SVD for wide matrices, and another for tall ones. The two share
// their table of loops, so replacing one's replaces both.
constexpr LapackUfunc lapack_ufuncs[] = {
    {"solve", "(m,m),(m,n)->(m,n)", Fn::solve, Kind::plain, "abx"},
    {"solve1", "(m,m),(m)->(m)", Fn::solve, Kind::plain, "abx"},
    {"inv", "(m, m)->(m, m)", Fn::inv, Kind::plain, "ax"},
    {"det", "(m,m)->()", Fn::det, Kind::plain, "ax"},
    {"slogdet", "(m,m)->(),()", Fn::slogdet, Kind::plain, "axy"},
    {"cholesky_lo", "(m,m)->(m,m)", Fn::cholesky, Kind::plain, "ax"},
    {"cholesky_up", "(m,m)->(m,m)", Fn::cholesky, Kind::upper, "ax"},
    {"qr_r_raw", "(m,n)->(p)", Fn::qr, Kind::raw, "ay"},
    {"qr_r_raw_m", "(m,n)->(m)", Fn::qr, Kind::raw, "ay"},
    {"qr_reduced", "(m,n),(k)->(m,k)", Fn::qr, Kind::plain, "abx"},
    {"qr_complete", "(m,n),(n)->(m,m)", Fn::qr, Kind::complete, "abx"},
    {"eigh_lo", "(m,m)->(m),(m,m)", Fn::eigh, Kind::plain, "axy"},
    {"eigh_up", "(m,m)->(m),(m,m)", Fn::eigh, Kind::upper, "axy"},
    {"eigvalsh_lo", "(m,m)->(m)", Fn::eigvalsh, Kind::plain, "ax"},
    {"eigvalsh_up", "(m,m)->(m)", Fn::eigvalsh, Kind::upper, "ax"},
    {"svd_s", "(m,n)->(m,p),(p),(p,n)", Fn::svd, Kind::plain, "axyz"},
    {"svd_m_s", "(m,n)->(m,m),(m),(m,n)", Fn::svd, Kind::plain, "axyz"},
    {"svd_f", "(m,n)->(m,m),(p),(n,n)", Fn::svd, Kind::complete, "axyz"},
    {"svd_m_f", "(m,n)->(m,m),(m),(n,n)", Fn::svd, Kind::complete, "axyz"},
    {"svd", "(m,n)->(p)", Fn::svdvals, Kind::plain, "ay"},
    {"svd_m", "(m,n)->(m)", Fn::svdvals, Kind::plain, "ay"},
};

// NumPy computes single precision in double, so each ufunc has two loops that matter.
struct LapackLoop {
  std::atomic<PyUFuncObject*> ufunc;           // NumPy keeps it alive.
  std::atomic<PyUFuncGenericFunction> numpys;  // Kept after restoring, for calls under way.
  int types[operand::count];
  bool is_replaced;
} lapack_loops[2 * std::size(lapack_ufuncs)];

struct Shortcut {
  PyFunctionObject* function;  // It holds a reference.
  std::atomic<vectorcallfunc> numpys;
} shortcuts[linalg_function_count];

constexpr int entry_of(Fn function) { return int(Entry::linalg) + int(function); }

// `sizes` has the stack's and then those of the signature. `steps` has the stack's for each
// argument, and then those of each argument's own axes. False if there is nothing to compute, or
// QR's tau has a length that np.linalg would not give it.
bool read_loop(size_t place, char** data, const npy_intp* sizes, const npy_intp* steps,
               LinalgProblem& problem, LinalgAxis& axis) {
  const LapackUfunc& row = lapack_ufuncs[place / 2];
  const LapackLoop& loop = lapack_loops[place];
  const PyUFuncObject& ufunc = *loop.ufunc;
  const auto size_of_axis = [&](int argument, int own_axis) -> Index {
    if (own_axis >= ufunc.core_num_dims[argument]) return 1;
    return sizes[1 + ufunc.core_dim_ixs[ufunc.core_offsets[argument] + own_axis]];
  };
  const Index m = size_of_axis(0, 0);
  const Index n = size_of_axis(0, 1);
  const Index sides = size_of_axis(1, 1);
  if (sizes[0] == 0 || m == 0 || n == 0 || sides == 0) return false;
  problem.shape = linalg_shape(row.function, row.variant, m, n, sides);
  axis.size = sizes[0];
  for (int argument = 0; argument < ufunc.nargs; ++argument) {
    const int which = int(std::string_view("abxyz").find(row.operands[argument]));
    const int rank = ufunc.core_num_dims[argument];
    if (which == operand::b && size_of_axis(argument, 0) != min(m, n)) return false;
    const DType type = loop.types[argument] == NPY_CDOUBLE ? DType::c128 : DType::f64;
    const npy_intp* const own = steps + ufunc.nargs + ufunc.core_offsets[argument];
    problem.operands[which] = {reinterpret_cast<Byte*>(data[argument]), rank > 0 ? own[0] : 0,
                               rank > 1 ? own[1] : size_of(type), type};
    axis.strides[which] = steps[argument];
  }
  if (row.variant == Kind::raw) {  // It overwrites its input.
    problem.operands[operand::x] = problem.operands[operand::a];
    axis.strides[operand::x] = axis.strides[operand::a];
  } else if (row.function == Fn::qr) {
    problem.shape.operation = LinalgOperation::form_q;
  } else if (row.variant == Kind::upper) {
    turn_to_lower(problem);
  }
  return true;
}

// False leaves the stack to NumPy. Like LAPACK, this runs to its end before any signal is handled.
bool factor_stack(const LinalgProblem& problem) {
  if (!takes_from_numpy(problem)) return false;
  const runtime::FloatFlags earlier = runtime::take_float_flags();  // Of NumPy's outer loop.
  runtime::Call call({.threads = runtime::as_blas});
  const LinalgOutcome outcome = runtime::run_linalg(call, problem);
  // np.linalg takes the invalid flag for a failure, and passes on only a determinant's flags.
  const LinalgOperation operation = problem.shape.operation;
  if (operation != LinalgOperation::det && operation != LinalgOperation::slogdet)
    runtime::take_float_flags();
  runtime::raise_float_flags(earlier | (outcome.has_failed ? runtime::float_flag::invalid : 0));
  if (outcome.status == Status::ok) return true;
  // NumPy's loop would need as much memory, and QR may have overwritten part of its input.
  const PyGILState_STATE state = PyGILState_Ensure();
  PyErr_NoMemory();
  PyGILState_Release(state);
  return true;
}

void run_lapack_loop(size_t place, char** data, const npy_intp* sizes, const npy_intp* steps,
                     void* numpys_data) {
  const LapackUfunc& row = lapack_ufuncs[place / 2];
  // A QR is counted once, by its first half.
  const Index calls = row.function == Fn::qr && row.variant != Kind::raw ? 0 : sizes[0];
  const Stopwatch watch;
  LinalgAxis axis{};
  LinalgProblem problem{.shape = {}, .operands = {}, .axes = &axis, .rank = 1};
  if (read_loop(place, data, sizes, steps, problem, axis) && factor_stack(problem)) {
    watch.count(taken[entry_of(row.function)], calls);
    return;
  }
  lapack_loops[place].numpys.load()(data, sizes, steps, numpys_data);
  if (watch.is_running()) watch.count(escaped[entry_of(row.function)], calls);
}

// NumPy passes a replaced loop the old one's data, so each needs a function of its own.
template <size_t... Place>
PyUFuncGenericFunction our_lapack_loop(size_t place, std::index_sequence<Place...>) {
  static constexpr PyUFuncGenericFunction functions[] = {
      [](char** data, const npy_intp* sizes, const npy_intp* steps, void* numpys_data) {
        run_lapack_loop(Place, data, sizes, steps, numpys_data);
      }...};
  return functions[place];
}

bool replace_lapack_loop(size_t place, PyObject* target) {
  auto* const ufunc = reinterpret_cast<PyUFuncObject*>(target);
  if (!Py_IS_TYPE(target, &PyUFunc_Type) || !ufunc->core_signature ||
      ufunc->core_signature != lapack_ufuncs[place / 2].signature)
    return false;
  LapackLoop& loop = lapack_loops[place];
  for (int i = 0; i < ufunc->ntypes && !loop.is_replaced; ++i) {
    const char* const types = ufunc->types + i * ufunc->nargs;
    if (types[0] != (place % 2 ? NPY_CDOUBLE : NPY_DOUBLE)) continue;
    // First, since another thread may call ours at once.
    if (loop.ufunc != ufunc) {
      for (int argument = 0; argument < ufunc->nargs; ++argument)
        loop.types[argument] = types[argument];
      loop.ufunc = ufunc;
    }
    loop.numpys = ufunc->functions[i];
    const auto ours = our_lapack_loop(place, std::make_index_sequence<std::size(lapack_loops)>());
    loop.is_replaced = PyUFunc_ReplaceLoopBySignature(ufunc, ours, loop.types, nullptr) == 0;
  }
  return loop.is_replaced;
}

PyObject* run_shortcut(Fn function, PyObject* callable, PyObject* const* args, size_t count,
                       PyObject* names) {
  const bool has_b = function == Fn::solve;
  if (!names && PyVectorcall_NARGS(count) == 1 + has_b) {
    const Stopwatch watch;
    Index matrices = 0;
    PyObject* const result =
        run_linalg_request({.function = function,
                            .variant = function == Fn::svd ? Kind::complete : Kind::plain,
                            .a = args[0],
                            .b = has_b ? args[1] : nullptr,
                            .options = {.threads = runtime::as_blas},
                            .is_hooked = true},
                           matrices);
    if (result != Py_NotImplemented) {
      watch.count(taken[entry_of(function)], matrices);
      return result;
    }
    Py_DECREF(result);
  }
  return shortcuts[int(function)].numpys.load()(callable, args, count, names);
}

template <size_t... Place>
vectorcallfunc our_shortcut(Fn function, std::index_sequence<Place...>) {
  static constexpr vectorcallfunc functions[] = {
      [](PyObject* callable, PyObject* const* args, size_t count, PyObject* names) {
        return run_shortcut(Fn(Place), callable, args, count, names);
      }...};
  return functions[int(function)];
}
vectorcallfunc our_shortcut(Fn function) {
  return our_shortcut(function, std::make_index_sequence<linalg_function_count>());
}

}  // namespace

bool takes_from_numpy(const LinalgProblem& problem) {
  const LinalgShape& shape = problem.shape;
  if (may_use_numpys_unit() && suits_matrix_unit(problem)) return false;
  if (!is_spectral(shape.operation)) return true;
  if (!fits_lanes(shape)) return false;
  // One matrix keeps NumPy's signs, on which seeded samples depend. And LAPACK's vectors run along
  // a side, so the longer that is, the more lanes it takes to be faster.
  const Index enough = max<Index>(2, ceil_div(min(shape.m, shape.n), 16));
  return problem.count() >= enough || runtime::current_settings().strict;
}

// `target` is a tuple of the function's Python code, or None, and the dict of NumPy's ufuncs.
bool replace_linalg(Entry entry, PyObject* target) {
  if (!PyTuple_Check(target) || PyTuple_GET_SIZE(target) != 2) return false;
  PyObject* const code = PyTuple_GET_ITEM(target, 0);
  PyObject* const ufuncs = PyTuple_GET_ITEM(target, 1);
  const Fn function = Fn(int(entry) - int(Entry::linalg));
  for (size_t place = 0; place < std::size(lapack_loops); ++place) {
    const LapackUfunc& row = lapack_ufuncs[place / 2];
    PyObject* const ufunc = PyDict_GetItemString(ufuncs, row.name);
    if (row.function == function && ufunc && !replace_lapack_loop(place, ufunc)) {
      restore_linalg(entry);
      return false;
    }
  }
  if (PyFunction_Check(code)) {
    Shortcut& shortcut = shortcuts[int(function)];
    Py_XDECREF(
        std::exchange(shortcut.function, reinterpret_cast<PyFunctionObject*>(Py_NewRef(code))));
    if (shortcut.function->vectorcall != our_shortcut(function))
      shortcut.numpys = shortcut.function->vectorcall;
    set_vectorcall(shortcut.function, our_shortcut(function));
  }
  return true;
}

void restore_linalg(Entry entry) {
  const Fn function = Fn(int(entry) - int(Entry::linalg));
  for (size_t place = 0; place < std::size(lapack_loops); ++place) {
    LapackLoop& loop = lapack_loops[place];
    if (lapack_ufuncs[place / 2].function == function && std::exchange(loop.is_replaced, false))
      PyUFunc_ReplaceLoopBySignature(loop.ufunc, loop.numpys, loop.types, nullptr);
  }
  const Shortcut& shortcut = shortcuts[int(function)];
  if (shortcut.function && shortcut.function->vectorcall == our_shortcut(function))
    set_vectorcall(shortcut.function, shortcut.numpys);
}

}  // namespace gemmkit::bindings
