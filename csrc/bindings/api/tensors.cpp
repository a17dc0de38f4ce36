#include "bindings/api/tensors.h"

#include <new>

#include "composite/evaluation.h"

namespace gemmkit::bindings {
namespace {

Outcome run_planned(const Network& network, const NamedTensor& result,
                    const runtime::CallOptions& options, const TensorCall& call) {
  const Handlers handlers = call.handlers_while_writing(result.data);
  if (network.has_parts()) {
    const auto in_parts = [&](const CompositeHost& host) {
      return evaluate_parts(network, result, host);
    };
    const auto work = [&](runtime::Call& engine) { return engine.compose(in_parts); };
    return run(options, call.warns_as, work, handlers);
  }
  // Unlike scratch, large intermediates are freed afterwards. NumPy gives them huge pages.
  const npy_intp bytes = npy_intp(min<Index>(network.bytes() + cache_line, NPY_MAX_INTP));
  PyObject* buffer = PyArray_SimpleNew(1, &bytes, NPY_UBYTE);
  if (!buffer) return Outcome::failed;
  Byte* memory = static_cast<Byte*>(PyArray_DATA(as_array(buffer)));
  memory += -reinterpret_cast<uintptr_t>(memory) % cache_line;
  // A slice may be too brief to look for a signal itself.
  const auto in_slices = [&](const CompositeHost& host) {
    return evaluate(network, result, memory, [&](const Problem& problem) {
      return host.executor.wants_stop(0) ? Status::interrupted : host.multiply(problem);
    });
  };
  const auto work = [&](runtime::Call& engine) {
    if (network.is_sliced()) return engine.compose(in_slices);
    return evaluate(network, result, memory,
                    [&](const Problem& problem) { return engine.multiply(problem); });
  };
  const Outcome outcome = run(options, call.warns_as, work, handlers);
  Py_DECREF(buffer);
  return outcome;
}

}  // namespace

bool read_tensor_call(PyObject* out, PyObject* const* options, TensorCall& call) {
  Arguments arguments;
  arguments.put(arg::threads, options[0]);
  arguments.put(arg::strict, options[1]);
  arguments.put(arg::workspace, options[2]);
  if (out != Py_None) call.out = as_array(out);
  return (out == Py_None || PyArray_Check(out)) && read_call_options(arguments, call.options);
}

bool can_write_beside(PyArrayObject* out, PyArrayObject* const* inputs, int count) {
  Extent written, read;
  if (!find_extent(layout_of(out), written)) return false;
  for (int i = 0; i < count; ++i)
    if (!find_extent(layout_of(inputs[i]), read) || read.meets(written)) return false;
  return written.is_empty() || PyArray_ISONESEGMENT(out) || has_distinct_elements(layout_of(out));
}

PyArrayObject* readable_as(PyArrayObject* array, PyArray_Descr* type) {
  DType own;
  if (read_type(PyArray_DESCR(array), own) &&
      (PyArray_TYPE(array) == type->type_num ||
       PyArray_CanCastSafely(PyArray_TYPE(array), type->type_num)))
    return as_array(Py_NewRef(as_object(array)));
  Py_INCREF(type);
  return as_array(PyArray_FromArray(array, type, NPY_ARRAY_FORCECAST | NPY_ARRAY_ENSUREARRAY));
}

PyObject* deliver(Outcome outcome, PyArrayObject* result, PyArrayObject* out) {
  if (outcome == Outcome::done && out && result != out) {
    if (PyArray_CopyInto(out, result) != 0) outcome = Outcome::failed;
    Py_DECREF(result);
    result = as_array(Py_NewRef(as_object(out)));
  }
  return outcome == Outcome::done ? PyArray_Return(result) : result_of(outcome, as_object(result));
}

Outcome run_network(const TensorSum& sum, const TensorCall& call,
                    FunctionRef<const NamedTensor*, const Network&> provide) {
  const Network* network;  // Too large for a thread with a small stack.
  {
    const runtime::StrictRounding rounding(true);  // No mode may break a tie between two orders.
    TensorSum priced = sum;
    if (!sum.is_strict && runtime::machine().backend)
      priced.costs = step_costs(runtime::machine(), sum.type);
    network = new (std::nothrow) Network(priced);
  }
  if (!network) return report(Status::out_of_memory);
  runtime::CallOptions options = call.options;
  options.strict = sum.is_strict;  // Another thread may change the setting meanwhile.
  Outcome outcome = Outcome::declined;
  if (network->is_countable()) {
    const NamedTensor* result = provide(*network);
    outcome = result ? run_planned(*network, *result, options, call) : Outcome::failed;
  }
  delete network;  // Not in a destructor: see bindings/common/run.h.
  return outcome;
}

// `python -m bench installed` checks these decisions.
bool is_quicker_in_numpy(const Problem& p, bool is_loop) {
  constexpr double term_cycles = 1.7, element_cycles = 3;  // Of NumPy's loop.
  // A loop costs NumPy nothing to start. A function has to read its arguments all over again.
  constexpr double function_cycles = 2000;
  constexpr double few_terms = 200;  // Asking would take longer than either way.
  constexpr Index samples = 16, longest = 1 << 24;
  if (!is_integral(p.c.type) || p.m == 0 || p.n == 0 || !runtime::machine().backend) return false;
  const bool is_bool = p.c.type == DType::boolean;
  double elements = double(p.m) * double(p.n);
  for (int axis = 0; axis < p.stack_rank; ++axis) elements *= double(p.stack[axis].size);
  const double k = double(p.k);
  if (elements * (k + 1) < few_terms) return is_loop;

  // These options keep the Plan in the thread's cache, and start no tuning.
  Plan plan;
  if (runtime::Call({.threads = 1, .has_fixed_scratch = true}).make_plan(p, plan) != Status::ok)
    return false;
  const double cycles =
      plan.seconds * runtime::machine().cpu.ghz * 1e9 - (is_loop ? 0 : function_cycles);
  // What NumPy sums of each element meanwhile. Its loop cannot be interrupted.
  const double terms = (cycles / elements - element_cycles) / term_cycles;
  if (terms >= k && elements * k < longest) return true;
  if (!is_bool || p.is_scattered() || terms <= 0) return false;
  // NumPy stops at the first true term. What a short scan cannot settle goes to the engine.
  Index budget = Index(min(terms * samples, double(CancelPoller::interval)));
  for (Index sample = 0; sample < samples; ++sample) {
    const Index row = sample * p.m / samples, col = sample * 7 % samples * p.n / samples;
    for (Index step = 0; step < p.k; ++step) {
      if (--budget < 0) return false;
      if (*p.a.at(row, step) && *p.b.at(step, col)) break;
    }
  }
  return true;
}

}  // namespace gemmkit::bindings
