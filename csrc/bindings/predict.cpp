// The time model, for gemmkit.shapes.
#include "bindings/plan_dicts.h"
#include "bindings/run.h"
#include "bindings/sketch.h"
#include "predict/estimate.h"
#include "predict/geometry.h"
#include "predict/rank.h"
#include "predict/servers.h"
#include "runtime/calibration.h"

#include <cstring>
#include <iterator>
#include <memory>
#include <new>

namespace gemmkit::bindings {
namespace {

const predict::Hardware& this_machine() {
  PyThreadState* state = PyEval_SaveThread();
  const predict::Hardware& hardware = runtime::calibrated_hardware();
  PyEval_RestoreThread(state);
  return hardware;
}

// `item(i)` gives a new reference, or null with an exception set.
template <class Item>
PyObject* list_of(Index count, Item item) {
  PyObject* list = PyList_New(count);
  for (Index i = 0; list && i < count; ++i) {
    if (PyObject* made = item(i))
      PyList_SET_ITEM(list, i, made);
    else
      Py_CLEAR(list);
  }
  return list;
}

// Takes the reference of `pairs`.
PyObject* dict_of_pairs(PyObject* pairs) {
  PyObject* dict = pairs ? PyDict_New() : nullptr;
  if (dict && PyDict_MergeFromSeq2(dict, pairs, 1) != 0) Py_CLEAR(dict);
  Py_XDECREF(pairs);
  return dict;
}

// `search` is (top, fixed, routes, same_bits_as). It gives NotImplemented if there is no kernel
// for the types.
PyObject* ranking(const Problem& problem, const predict::Hardware& hardware,
                  const Settings& settings, PyObject* search) {
  Py_ssize_t top;
  PyObject *fixed, *same_bits_as;
  predict::Space space;
  PlanOverrides reference;
  if (!PyArg_ParseTuple(search, "nO!IO", &top, &PyDict_Type, &fixed, &space.routes,
                        &same_bits_as) ||
      !read_forced(fixed, space.fixed))
    return nullptr;
  if (PyDict_Check(same_bits_as)) {
    if (!read_forced(same_bits_as, reference)) return nullptr;
    space.same_bits_as = &reference;
  }
  Plan usual;
  if (make_plan(problem, hardware.machine, settings, usual) != Status::ok) return declined();

  const Index capacity = clamp<Index>(top, 0, predict::max_candidates);
  const std::unique_ptr<predict::Candidate[]> best(new (std::nothrow) predict::Candidate[capacity]);
  if (!best) return PyErr_NoMemory();
  const Index count = predict::rank(problem, hardware, settings, space, best.get(), capacity);
  return list_of(count, [&](Index i) {
    return Py_BuildValue("NNdN", dict_of(best[i].forced), dict_of(best[i].plan), best[i].seconds,
                         PyBool_FromLong(predict::same_bits(best[i].plan, usual)));
  });
}

// rank_plans(rules, a, b, c, options, search), for validated arguments.
PyObject* rank_plans(PyObject*, PyObject* args) {
  unsigned char rules;
  PyObject *a, *b, *c, *given, *search;
  if (!PyArg_ParseTuple(args, "bOOOO!O!", &rules, &a, &b, &c, &PyDict_Type, &given, &PyTuple_Type,
                        &search))
    return nullptr;
  const predict::Hardware& hardware = this_machine();

  Arguments arguments;
  runtime::CallOptions options;
  Product product;
  if (!arguments.read(given) || !read_call_options(arguments, options) ||
      !read_validated(static_cast<Rules>(rules), arguments, a, b, c, product))
    return declined();
  return ranking(product.problem, hardware, runtime::Call(options).settings(), search);
}

// rank_sketch(product, hardware, search)
PyObject* rank_sketch(PyObject*, PyObject* args) {
  PyObject *product, *hardware, *search;
  Sketch sketch;
  if (!PyArg_ParseTuple(args, "O!O!O!", &PyTuple_Type, &product, &PyDict_Type, &hardware,
                        &PyTuple_Type, &search) ||
      !sketch.read(product, hardware))
    return nullptr;
  return ranking(sketch.problem, sketch.hardware, sketch.settings, search);
}

// estimate_sketch(product, hardware, list of choices, costs), for fitting the model. `costs` holds
// any number of predict::Costs. Each of the choices gives None, or its Plan and a double for each.
PyObject* estimate_sketch(PyObject*, PyObject* args) {
  PyObject *product, *hardware, *choices;
  const char* all_costs;
  Py_ssize_t bytes;
  Sketch sketch;
  if (!PyArg_ParseTuple(args, "O!O!O!y#", &PyTuple_Type, &product, &PyDict_Type, &hardware,
                        &PyList_Type, &choices, &all_costs, &bytes) ||
      !sketch.read(product, hardware))
    return nullptr;
  if (bytes % sizeof(predict::Costs))
    return PyErr_Format(PyExc_ValueError, "These are not the costs of this build.");
  const Index count = bytes / sizeof(predict::Costs);
  const Machine& machine = sketch.hardware.machine;
  return list_of(PyList_GET_SIZE(choices), [&](Index index) -> PyObject* {
    PlanOverrides forced;
    if (!read_forced(PyList_GET_ITEM(choices, index), forced)) return nullptr;
    gemmkit::Job job(sketch.problem, machine, sketch.settings.strict);
    Plan plan;
    if (!job.kernels || !plan_job(job, machine, sketch.settings, forced, plan))
      return Py_NewRef(Py_None);
    PyObject* times = PyBytes_FromStringAndSize(nullptr, count * sizeof(double));
    for (Index i = 0; times && i < count; ++i) {
      predict::Costs costs;
      std::memcpy(&costs, all_costs + i * sizeof costs, sizeof costs);
      const double seconds = predict::estimate_seconds(job, plan, sketch.hardware, costs);
      std::memcpy(PyBytes_AS_STRING(times) + i * sizeof seconds, &seconds, sizeof seconds);
    }
    return Py_BuildValue("NN", dict_of(plan), times);
  });
}

PyObject* calibrated_hardware(PyObject*, PyObject*) { return dict_of(this_machine()); }

PyObject* servers(PyObject*, PyObject*) {
  return dict_of_pairs(list_of(predict::server_count, [](Index i) {
    const predict::Server& server = predict::servers[i];
    return Py_BuildValue("sN", server.name, dict_of(hardware_of(server)));
  }));
}

// What a description of hardware may say: the ISAs, with repeats, and the range of each number.
PyObject* hardware_limits(PyObject*, PyObject*) {
  using namespace predict;
  PyObject* isas = list_of(backend_count + outline_count, [](Index i) {
    return PyUnicode_FromString(
        (i < backend_count ? backends[i] : outlines[i - backend_count]).name);
  });
  PyObject* rates = dict_of_pairs(list_of(std::size(hardware_rates), [](Index i) {
    const HardwareRate& rate = hardware_rates[i];
    return Py_BuildValue("s(dd)", rate.name, rate.lowest, rate.highest);
  }));
  return Py_BuildValue("{sNsNs(ii)s(LL)}", "isas", isas, "rates", rates, "cores", 1, max_cores,
                       "bytes", static_cast<long long>(smallest_cache),
                       static_cast<long long>(largest_cache));
}

}  // namespace

bool add_predict(PyObject* module) {
  static PyMethodDef functions[] = {
      {"rank_plans", rank_plans, METH_VARARGS, nullptr},
      {"rank_sketch", rank_sketch, METH_VARARGS, nullptr},
      {"estimate_sketch", estimate_sketch, METH_VARARGS, nullptr},
      {"calibrated_hardware", calibrated_hardware, METH_NOARGS, nullptr},
      {"servers", servers, METH_NOARGS, nullptr},
      {"hardware_limits", hardware_limits, METH_NOARGS, nullptr},
      {}};
  return PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace gemmkit::bindings
