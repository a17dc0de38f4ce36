// Inner loops for np.matmul, which gemmkit.install() puts in place of NumPy's.
#include "bindings/array.h"
#include "bindings/run.h"
#include "runtime/spin.h"

#include <atomic>
#include <chrono>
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
  DType type;
  std::atomic<PyUFuncGenericFunction> numpys;  // Kept after restoring, for calls under way.
  bool is_replaced;
};
// install() and uninstall() hold a lock while they change these.
Loop loops[loop_count];
PyUFuncObject* matmul = nullptr;  // NumPy keeps it alive.

std::atomic<long long> product_count, nanoseconds;
std::atomic<bool> is_timing;

bool holds_gil() {
#if PY_VERSION_HEX >= 0x030d0000
  return PyThreadState_GetUnchecked();
#else
  // PyGILState_Check says yes to everybody once a subinterpreter has existed.
  PyThreadState* current = _PyThreadState_UncheckedGet();
  return current && current == PyGILState_GetThisThreadState();
#endif
}

// NumPy's bool loop stops at the first true term, which wins on dense operands. The scan is too
// short to need a look for Ctrl-C, and what it cannot settle goes to the engine, which does look.
bool ends_early(const Problem& problem) {
  constexpr Index samples = 16, advantage = 32;
  if (problem.k < advantage) return false;
  Index budget = min(problem.k / advantage * samples, CancelPoller::interval);
  for (Index sample = 0; sample < samples; ++sample) {
    const Index row = sample * problem.m / samples,
                col = sample * 7 % samples * problem.n / samples;
    for (Index p = 0; p < problem.k; ++p) {
      if (--budget < 0) return false;
      if (*problem.a.at(row, p) && *problem.b.at(p, col)) break;
    }
  }
  return true;
}

// A loop cannot return an error. It can only leave an exception set, which NumPy finds after it has
// called the loop for every outer matrix. Those remaining calls have to return at once.
thread_local bool may_have_raised = false;
std::atomic<bool> has_any_raised;     // Spares most programs the thread-local look-up.
bool is_in_main_interpreter = false;  // In any other, a loop cannot find its thread's state.

void note_exception() { has_any_raised = may_have_raised = true; }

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
    if (!is_in_main_interpreter || !is_main_thread()) return;
    PyThreadState* thread = PyGILState_GetThisThreadState();
    interrupt.poll_with(run_signal_handlers, thread);
    if (is_time_to_poll() && run_signal_handlers(thread)) interrupt.raise();
  }

  PyThreadState* released = nullptr;
};

// `sizes` is the stack's, m, k and n. `steps` has the stack's three, then two for each matrix.
// False leaves the product to NumPy.
bool multiply(DType type, char** data, const npy_intp* sizes, const npy_intp* steps) {
  const Index count = sizes[0], m = sizes[1], k = sizes[2], n = sizes[3];
  if (count == 0 || m == 0 || n == 0 || has_raised()) return true;
  const auto matrix = [&](int i, Index rows, Index cols) {
    return with_plain_strides(
        {reinterpret_cast<Byte*>(data[i]), steps[3 + 2 * i], steps[4 + 2 * i], type}, rows, cols);
  };
  const StackAxis stack{count, steps[0], steps[1], steps[2]};
  const Problem problem{.m = m,
                        .n = n,
                        .k = k,
                        .a = matrix(0, m, k),
                        .b = matrix(1, k, n),
                        .c = matrix(2, m, n),
                        .stack = &stack,
                        .stack_rank = count > 1};
  const npy_intp shape[] = {count, m, n}, strides[] = {steps[2], steps[7], steps[8]};
  if (!has_distinct_elements({problem.c.data, 3, shape, strides, size_of(type)}))
    return refuse_if_strict(type, PyExc_ValueError,
                            "A strict product needs an out whose elements share no memory.");
  if (type == DType::boolean && ends_early(problem)) return false;

  LoopCaller caller;
  const runtime::FloatFlags earlier = runtime::take_float_flags();  // Of NumPy's outer loop.
  const Status status =
      runtime::Call({.threads = runtime::blas_threads(), .caller = &caller}).multiply(problem);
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

void run_loop(const Loop& loop, char** data, const npy_intp* sizes, const npy_intp* steps,
              void* numpys_data) {
  using Clock = std::chrono::steady_clock;
  const bool is_timed = is_timing.load(std::memory_order_relaxed);
  const Clock::time_point start = is_timed ? Clock::now() : Clock::time_point();
  if (!multiply(loop.type, data, sizes, steps))
    return loop.numpys.load()(data, sizes, steps, numpys_data);
  product_count.fetch_add(sizes[0], std::memory_order_relaxed);
  if (is_timed) nanoseconds += std::chrono::nanoseconds(Clock::now() - start).count();
}

// NumPy passes a replaced loop the old one's data, so each type needs a function of its own.
template <size_t... I>
PyUFuncGenericFunction our_loop(size_t position, std::index_sequence<I...>) {
  static constexpr PyUFuncGenericFunction functions[] = {
      [](char** data, const npy_intp* sizes, const npy_intp* steps, void* numpys_data) {
        run_loop(loops[I], data, sizes, steps, numpys_data);
      }...};
  return functions[position];
}

// Null if the ufunc has no loop for that type.
PyUFuncGenericFunction find_loop(int number) {
  for (int i = 0; i < matmul->ntypes; ++i)
    if (matmul->types[i * matmul->nargs] == number) return matmul->functions[i];
  return nullptr;
}

bool set_loop(int number, PyUFuncGenericFunction function) {
  const int signature[] = {number, number, number};
  return PyUFunc_ReplaceLoopBySignature(matmul, function, signature, nullptr) == 0;
}

}  // namespace

int replace_loops(PyObject* ufunc) {
  matmul = reinterpret_cast<PyUFuncObject*>(ufunc);
  is_in_main_interpreter = PyInterpreterState_Get() == PyInterpreterState_Main();
  int replaced = 0;
  for (size_t i = 0; i < loop_count; ++i) {
    Loop& loop = loops[i];
    if (!loop.is_replaced) {
      read_type(builtin_type(type_numbers[i]), loop.type);
      loop.numpys = find_loop(type_numbers[i]);  // First: another thread may call ours at once.
      loop.is_replaced =
          set_loop(type_numbers[i], our_loop(i, std::make_index_sequence<loop_count>()));
    }
    replaced += loop.is_replaced;
  }
  return replaced;
}

void restore_loops() {
  for (size_t i = 0; i < loop_count; ++i)
    if (std::exchange(loops[i].is_replaced, false)) set_loop(type_numbers[i], loops[i].numpys);
}

std::pair<long long, double> loop_totals() { return {product_count, nanoseconds * 1e-9}; }

void time_loops() { is_timing = true; }

}  // namespace gemmkit::bindings
