// What gemmkit.shapes needs of csrc/tuning. Paths are bytes.
#include "bindings/plan_dicts.h"

#include <stdexcept>

#include "runtime/machine.h"
#include "tuning/log.h"
#include "tuning/online.h"
#include "tuning/state.h"
#include "tuning/table.h"

namespace gemmkit::bindings {
namespace {

// A message may quote a path, which need not be UTF-8.
PyObject* text_of(const std::string& message) { return PyUnicode_DecodeFSDefault(message.c_str()); }

// Keeps changes of the tuning state apart where no GIL does. Unlike a mutex, a critical section is
// never held across a fork.
#ifdef Py_GIL_DISABLED
struct ModuleLock {
  explicit ModuleLock(PyObject* module) { PyCriticalSection_Begin(&section, module); }
  ~ModuleLock() { PyCriticalSection_End(&section); }
  PyCriticalSection section;
};
#else
struct ModuleLock {
  explicit ModuleLock(PyObject*) {}
};
#endif

template <PyObject* (*use)(const std::string&)>
PyObject* with_path(PyObject* module, PyObject* args) try {
  const ModuleLock lock(module);
  const char* path;
  return PyArg_ParseTuple(args, "y", &path) ? use(path) : nullptr;
} catch (const std::bad_alloc&) {
  return PyErr_NoMemory();
} catch (const std::exception& error) {
  if (PyObject* message = text_of(error.what())) {
    PyErr_SetObject(PyExc_ValueError, message);
    Py_DECREF(message);
  }
  return nullptr;
}

// A tuple for each entry, whose last item is why the entry is refused here, or empty.
PyObject* read_table(const std::string& path) {
  const std::vector<tuning::Entry> entries = tuning::read_table_file(path);
  const tuning::Table table(path, entries, false);
  auto refusal = table.refusals().begin();
  PyObject* list = PyList_New(0);
  for (size_t i = 0; list && i < entries.size(); ++i) {
    const tuning::Entry& e = entries[i];
    const bool is_refused = refusal != table.refusals().end() && refusal->line == e.line;
    using Long = long long;
    PyObject* item = Py_BuildValue(
        "LsssNysLLLN", Long{e.line}, e.cpu.c_str(), e.isa.c_str(), tuning::spell(e.shape).c_str(),
        dict_of(e.choices), e.library.c_str(), e.kernel.c_str(), Long{e.before_ns},
        Long{e.after_ns}, Long{e.top}, text_of(is_refused ? refusal++->message : ""));
    if (!item || PyList_Append(list, item) != 0) Py_CLEAR(list);
    Py_XDECREF(item);
  }
  return list;
}

PyObject* use_table(const std::string& path) { return text_of(tuning::use_table(path)); }

PyObject* use_log(const std::string& path) {
  return PyBytes_FromString(tuning::use_log(path).c_str());
}

PyObject* use_online_tuning(PyObject* module, PyObject* flag) {
  const ModuleLock lock(module);
  tuning::use_online_tuning(flag == Py_True);
  Py_RETURN_NONE;
}

PyObject* exchange_unaided(PyObject*, PyObject* flag) {
  return PyBool_FromLong(tuning::exchange_bypass(flag == Py_True));
}

// exchange_forced(choices) takes a dict, and returns the one that it replaces.
PyObject* exchange_forced(PyObject*, PyObject* choices) {
  PlanOverrides wanted;
  return read_forced(choices, wanted) ? dict_of(tuning::exchange_plan_overrides(wanted)) : nullptr;
}

PyObject* describe_aids(PyObject*, PyObject*) {
  const tuning::TuningState& state = tuning::current_state();
  const auto path_of = [](const auto* file) {
    return file ? text_of(file->path()) : Py_NewRef(Py_None);
  };
  return Py_BuildValue("{sNsNsN}", "log_shapes", path_of(state.log), "tuning_table",
                       path_of(state.table), "online_tuning", PyBool_FromLong(!!state.online));
}

// The shapes tried, those with a new winner, and the seconds spent; zeros while it is off.
PyObject* online_totals(PyObject*, PyObject*) {
  const tuning::Online* online = tuning::current_state().online;
  const auto totals = online ? online->totals() : tuning::Online::Totals{};
  return Py_BuildValue("nnd", Py_ssize_t(totals.trials), Py_ssize_t(totals.wins),
                       double(totals.time) * 1e-9);
}

PyObject* cpu_name(PyObject*, PyObject*) { return text_of(runtime::cpu_name()); }

}  // namespace

bool add_tuning(PyObject* module) {
  tuning::current_state();  // A bad variable is reported at the import.
  static PyMethodDef functions[] = {{"read_table", with_path<read_table>, METH_VARARGS, nullptr},
                                    {"use_table", with_path<use_table>, METH_VARARGS, nullptr},
                                    {"use_log", with_path<use_log>, METH_VARARGS, nullptr},
                                    {"use_online_tuning", use_online_tuning, METH_O, nullptr},
                                    {"exchange_unaided", exchange_unaided, METH_O, nullptr},
                                    {"exchange_forced", exchange_forced, METH_O, nullptr},
                                    {"describe_aids", describe_aids, METH_NOARGS, nullptr},
                                    {"online_totals", online_totals, METH_NOARGS, nullptr},
                                    {"cpu_name", cpu_name, METH_NOARGS, nullptr},
                                    {}};
  return PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace gemmkit::bindings
