// Inner loops for np.matmul and its relatives, which gemmkit.install() puts in place of NumPy's.
#include "bindings/api/matrix_unit.h"
#include "bindings/api/tensors.h"
#include "bindings/hooks/hooks.h"

#include <cstdio>
#include <utility>

namespace gemmkit::bindings {
namespace {

// clang-format off
constexpr int type_numbers[] = {
    NPY_BOOL, NPY_BYTE, NPY_UBYTE, NPY_SHORT, NPY_USHORT, NPY_INT, NPY_UINT, NPY_LONG, NPY_ULONG,
    NPY_LONGLONG, NPY_ULONGLONG, NPY_HALF, NPY_FLOAT, NPY_DOUBLE, NPY_CFLOAT, NPY_CDOUBLE};
// clang-format on
constexpr size_t loop_count = std::size(type_numbers);

struct Loop {
  std::atomic<DType> type;
  std::atomic<PyUFuncGenericFunction> numpys;  // Kept after restoring, for calls under way.
  bool is_replaced;
};
Loop loops[ufunc_count * loop_count];
PyUFuncObject* ufuncs[ufunc_count];  // NumPy keeps them alive.
std::atomic<vectorcallfunc> numpys_calls[ufunc_count];

// Whether this thread's innermost call of a ufunc makes a new array, which a loop cannot tell. Only
// then may a signal stop it: NumPy leaves an `out`, and the left side of `@=`, all old or all new.
constinit thread_local bool has_new_result = false;

template <Entry Which>
PyObject* call_ufunc(PyObject* ufunc, PyObject* const* args, size_t count, PyObject* names) {
  const Py_ssize_t positional = PyVectorcall_NARGS(count);
  bool has_out = positional > 2 && args[2] != Py_None;
  for (Py_ssize_t i = 0; names && i < PyTuple_GET_SIZE(names); ++i)
    has_out |= args[positional + i] != Py_None && is_word(PyTuple_GET_ITEM(names, i), "out");
  const bool outer = std::exchange(has_new_result, !has_out);
  PyObject* result = numpys_calls[int(Which)].load()(ufunc, args, count, names);
  has_new_result = outer;
  // Python looks for signals after a call, but not after `@=`, and the program may then block.
  if (has_out && result && PyErr_CheckSignals() != 0) Py_CLEAR(result);
  return result;
}

constexpr vectorcallfunc our_calls[ufunc_count] = {
    call_ufunc<Entry::matmul>, call_ufunc<Entry::matvec>, call_ufunc<Entry::vecmat>,
    call_ufunc<Entry::vecdot>};

bool holds_gil() {
  // PyGILState_Check says yes to everybody once a subinterpreter has existed.
  PyThreadState* current = PyThreadState_GetUnchecked();
  return current && (PY_VERSION_HEX >= 0x030c0000 || current == PyGILState_GetThisThreadState());
}

// A loop cannot return an error. It can only leave an exception set, which NumPy finds after it has
// called the loop for every outer matrix. Those remaining calls have to return at once.
thread_local bool may_have_raised = false;
std::atomic<bool> has_any_raised;          // Spares most programs the thread-local look-up.
std::atomic<bool> is_in_main_interpreter;  // In any other, a loop cannot find its thread's state.

void note_exception() {
  may_have_raised = true;
  has_any_raised = true;
}

bool has_raised() {
  if (!has_any_raised.load(std::memory_order_relaxed) || !may_have_raised) return false;
  const PyGILState_STATE state = PyGILState_Ensure();
  may_have_raised = PyErr_Occurred() != nullptr;
  PyGILState_Release(state);
  return may_have_raised;
}

// NumPy's loop may take over a product that gemmkit cannot run, unless strict mode defines its
// rounding. Then this raises instead, and returns true.
bool refuse_if_strict(DType type, PyObject* error, const char* message) {
  if (is_integral(type) || !runtime::current_settings().strict) return false;
  if (!is_in_main_interpreter) {
    std::fprintf(stderr, "gemmkit: %s NumPy computes it instead.\n", message);
    return false;
  }
  const PyGILState_STATE state = PyGILState_Ensure();
  PyErr_SetString(error, message);
  PyGILState_Release(state);
  note_exception();
  return true;
}

// One call of the ufunc may run many short products, which never poll. For the main thread only.
bool is_time_to_poll() {
  static runtime::Nanoseconds last = 0;
  const runtime::Nanoseconds time = runtime::now();
  if (time - last < 200 * runtime::millisecond) return false;
  last = time;
  return true;
}

// NumPy keeps the GIL when the output is small, however deep the product is.
struct LoopCaller final : runtime::Caller {
  void begin_long_work(runtime::Interrupt& interrupt) override {
    if (holds_gil()) released = PyEval_SaveThread();
    if (!has_new_result || !is_in_main_interpreter || !is_main_thread()) return;
    PyThreadState* thread = PyGILState_GetThisThreadState();
    interrupt.poll_with(run_signal_handlers, thread);
    if (is_time_to_poll() && run_signal_handlers(thread)) interrupt.raise();
  }

  PyThreadState* released = nullptr;
};

// `sizes` has the stack's and then those of the signature. `steps` has the stack's three, and then
// those of each operand's own axes.
GEMMKIT_INLINE Problem problem_of(Entry entry, DType type, char** data, const npy_intp* sizes,
                                  const npy_intp* steps) {
  const bool has_rows = entry == Entry::matmul || entry == Entry::matvec;
  const bool has_cols = entry == Entry::matmul || entry == Entry::vecmat;
  const Index m = has_rows ? sizes[1] : 1;
  const Index k = sizes[1 + has_rows];
  const Index n = has_cols ? sizes[2 + has_rows] : 1;
  steps += 3;
  const auto matrix = [&](int i, bool down, Index rows, bool along, Index cols) {
    const Index row_stride = down ? *steps++ : 0;
    const Index col_stride = along ? *steps++ : 0;
    return with_plain_strides({reinterpret_cast<Byte*>(data[i]), row_stride, col_stride, type},
                              rows, cols);
  };
  return {.m = m,
          .n = n,
          .k = k,
          .a = matrix(0, has_rows, m, true, k),
          .b = matrix(1, true, k, has_cols, n),
          .c = matrix(2, has_rows, m, has_cols, n),
          .conj_a = !has_rows && is_complex(type)};
}

// NumPy calls a loop once for each index of all but one axis of a stack. Where that leaves a few
// multiplications to a call, its own loop is done before a Plan is found. So is its BLAS with a few
// short inner products, or a small matrix by a vector.
GEMMKIT_INLINE bool is_too_small_for_engine(Entry entry, DType type, int type_number,
                                            const npy_intp* sizes) {
  constexpr double max_work = 96, max_dots = 16;
  const bool has_rows = entry == Entry::matmul || entry == Entry::matvec;
  const double k = double(sizes[1 + has_rows]);
  double elements = entry == Entry::vecdot ? 1 : double(sizes[has_rows ? 1 : 2]);
  if (entry == Entry::matmul) elements *= double(sizes[3]);
  const double work = double(sizes[0]) * elements * k;
  const bool is_thin = entry != Entry::matmul || sizes[1] == 1 || sizes[3] == 1;
  const bool are_dots = is_thin && sizes[0] <= max_dots && work < double(largest_index);
  return (work <= max_work || (are_dots && is_short_inner_product(Index(work), type_number))) &&
         (is_integral(type) || !runtime::current_settings().strict);
}

// False leaves the product to NumPy.
bool multiply(Entry entry, DType type, char** data, const npy_intp* sizes, const npy_intp* steps) {
  Problem problem = problem_of(entry, type, data, sizes, steps);
  const StackAxis stack{sizes[0], steps[0], steps[1], steps[2]};
  if (stack.size == 0 || problem.m == 0 || problem.n == 0 || has_raised()) return true;
  problem.stack = &stack;
  problem.stack_rank = stack.size > 1;
  const npy_intp shape[] = {stack.size, problem.m, problem.n};
  const npy_intp strides[] = {stack.c, problem.c.row_stride, problem.c.col_stride};
  if (!has_distinct_elements({problem.c.data, 3, shape, strides, size_of(type)}))
    return refuse_if_strict(type, PyExc_ValueError,
                            "A strict product needs an out whose elements share no memory.");
  if (is_quicker_in_numpy(problem, true)) return false;
  if (may_use_numpys_unit() && suits_matrix_unit(problem)) return false;

  LoopCaller caller;
  const runtime::FloatFlags earlier = runtime::take_float_flags();  // Of NumPy's outer loop.
  const Status status =
      runtime::Call({.threads = runtime::as_blas, .caller = &caller}).multiply(problem);
  runtime::raise_float_flags(earlier);
  if (caller.released) PyEval_RestoreThread(caller.released);
  if (status == Status::ok) return true;
  if (status != Status::interrupted)
    return refuse_if_strict(type, PyExc_MemoryError,
                            "Cannot allocate scratch memory for a strict product.");
  const PyGILState_STATE state = PyGILState_Ensure();
  report(status);
  PyGILState_Release(state);
  note_exception();
  return true;
}

// NumPy passes a replaced loop the old one's data, so each needs a function of its own.
template <size_t Place>
void run_loop(char** data, const npy_intp* sizes, const npy_intp* steps, void* numpys_data) {
  constexpr auto entry = Entry(Place / loop_count);
  const Loop& loop = loops[Place];
  if (is_too_small_for_engine(entry, loop.type, type_numbers[Place % loop_count], sizes))
    return loop.numpys.load()(data, sizes, steps, numpys_data);
  const Stopwatch watch;
  if (multiply(entry, loop.type, data, sizes, steps)) {
    watch.count(taken[int(entry)], sizes[0]);
    return;
  }
  loop.numpys.load()(data, sizes, steps, numpys_data);
  if (watch.is_running()) watch.count(escaped[int(entry)], sizes[0]);
}

template <size_t... Place>
PyUFuncGenericFunction our_loop(size_t place, std::index_sequence<Place...>) {
  static constexpr PyUFuncGenericFunction functions[] = {run_loop<Place>...};
  return functions[place];
}

// Null if the ufunc has no loop for that type.
PyUFuncGenericFunction find_loop(const PyUFuncObject* ufunc, int number) {
  for (int i = 0; i < ufunc->ntypes; ++i)
    if (ufunc->types[i * ufunc->nargs] == number) return ufunc->functions[i];
  return nullptr;
}

bool set_loop(PyUFuncObject* ufunc, int number, PyUFuncGenericFunction function) {
  const int signature[] = {number, number, number};
  return PyUFunc_ReplaceLoopBySignature(ufunc, function, signature, nullptr) == 0;
}

}  // namespace

bool replace_loops(Entry entry, PyObject* target) {
  static constexpr std::string_view signatures[] = {"(n?,k),(k,m?)->(n?,m?)", "(m,n),(n)->(m)",
                                                    "(n),(n,m)->(m)", "(n),(n)->()"};
  auto* ufunc = reinterpret_cast<PyUFuncObject*>(target);
  if (!Py_IS_TYPE(target, &PyUFunc_Type) || !ufunc->vectorcall || !ufunc->core_signature ||
      ufunc->core_signature != signatures[int(entry)])
    return false;
  ufuncs[int(entry)] = ufunc;
  if (ufunc->vectorcall != our_calls[int(entry)]) numpys_calls[int(entry)] = ufunc->vectorcall;
  ufunc->vectorcall = our_calls[int(entry)];
  is_in_main_interpreter = PyInterpreterState_Get() == PyInterpreterState_Main();
  for (size_t i = 0; i < loop_count; ++i) {
    const size_t place = int(entry) * loop_count + i;
    Loop& loop = loops[place];
    if (loop.is_replaced) continue;
    DType type{};
    read_type(builtin_type(type_numbers[i]), type);
    loop.type = type;
    // First, since another thread may call ours at once.
    loop.numpys = find_loop(ufunc, type_numbers[i]);
    loop.is_replaced = set_loop(ufunc, type_numbers[i],
                                our_loop(place, std::make_index_sequence<std::size(loops)>()));
    if (!loop.is_replaced) return restore_loops(entry), false;
  }
  return true;
}

void restore_loops(Entry entry) {
  if (PyUFuncObject* ufunc = ufuncs[int(entry)];
      ufunc && ufunc->vectorcall == our_calls[int(entry)])
    ufunc->vectorcall = numpys_calls[int(entry)];
  for (size_t i = 0; i < loop_count; ++i)
    if (Loop& loop = loops[int(entry) * loop_count + i]; std::exchange(loop.is_replaced, false))
      set_loop(ufuncs[int(entry)], type_numbers[i], loop.numpys);
}

}  // namespace gemmkit::bindings
