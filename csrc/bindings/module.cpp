// gemmkit._native. What is not hot is bound with pybind11: here, and in the files
// that include dicts.h.
#define GEMMKIT_DEFINE_NUMPY_API
#include "bindings/common/dicts.h"

#include <mutex>

#include "bindings/api/matrix_unit.h"
#include "bindings/common/array.h"
#include "bindings/common/run.h"
#include "bindings/hooks/hooks.h"
#include "engine/prepack.h"

namespace gemmkit::bindings {
namespace {

template <class Items, class Convert>
py::tuple tuple_of(const Items& items, Convert convert) {
  py::list list;
  for (const auto& item : items) list.append(convert(item));
  return py::tuple(list);
}

// The names in `all` whose bits are set in `set`.
py::tuple names_of(std::span<const char* const> all, uint32_t set) {
  py::list names;
  for (size_t place = 0; place < all.size(); ++place)
    if (set >> place & 1) names.append(all[place]);
  return py::tuple(names);
}

void add_tables(py::module_& module) {
  const auto name = [](const char* text) { return text; };
  module.attr("VERSION") = GEMMKIT_VERSION;
  module.attr("ACTIVATIONS") = tuple_of(std::span(activation_names).subspan(1), name);
  module.attr("ROUTES") = tuple_of(route_names, name);
  module.attr("FORMS") = tuple_of(form_names, name);
  module.attr("FORCED_FIELDS") = tuple_of(override_fields, [](auto& field) { return field.name; });
  module.attr("TYPE_RULES") = tuple_of(type_set::rules, [](const TypeRule& rule) {
    return py::make_tuple(static_cast<int>(rule.rules), names_of(dtype_names, rule.results),
                          names_of(dtype_names, rule.factors), names_of(dtype_names, rule.addends));
  });
  using enum Rules;
  module.attr("OPTIONS") = tuple_of(std::array{matmul, floating, int8, requant}, [](Rules rules) {
    return names_of(arg::names, arg::options_of(rules));
  });
  module.attr("KNOBS") = tuple_of(knob_table, [](const Knob& knob) {
    return py::make_tuple(knob.name, knob.initial, knob.lowest, knob.highest, knob.changes_bits,
                          knob.meaning);
  });
  module.attr("MAX_THREADS") = max_threads;
  module.attr("GROUP_STEP") = quantization_group_step;
  module.attr("MAX_INTEGER_GROUP") = max_integer_group;
}

void check_setting(int setting, Index value = runtime::unset) {
  if (setting < 0 || setting >= runtime::setting_count ||
      (value != runtime::unset && !runtime::range_of(setting).holds(value)))
    throw py::value_error("No such setting, or no such value of it.");
}

template <auto change>
auto change_setting(int setting, Index value) {
  check_setting(setting, value);
  return change(setting, value);
}

void add_settings(py::module_& module) {
  module.attr("THREADS_SETTING") = runtime::threads_setting;
  module.attr("STRICT_SETTING") = runtime::strict_setting;
  module.attr("UNSET") = runtime::unset;
  module.def("get_setting", [](int setting) {
    check_setting(setting);
    return runtime::get_setting(setting);
  });
  module.def("set_setting", change_setting<runtime::set_setting>);
  module.def("set_default", change_setting<runtime::set_default>);
}

void add_hooks(py::module_& module) {
  // install() has a lock too, but ThreadSanitizer cannot see those of Python.
  static std::mutex changing;
  module.attr("ENTRIES") = tuple_of(entry_names, [](const char* name) { return name; });
  const auto entry_of = [](const std::string& name) {
    const Index place = Token(name.c_str()).position_in(entry_names, entry_count);
    return place >= 0 ? Entry(place) : throw py::key_error(name);
  };
  module.def("hook", [=](const std::string& name, py::handle target) {
    const Entry entry = entry_of(name);
    const std::lock_guard lock(changing);
    if (entry >= Entry::linalg) return replace_linalg(entry, target.ptr());
    return (int(entry) < ufunc_count ? replace_loops : replace_function)(entry, target.ptr());
  });
  module.def("unhook", [=](const std::string& name) {
    const Entry entry = entry_of(name);
    const std::lock_guard lock(changing);
    if (entry >= Entry::linalg) return restore_linalg(entry);
    (int(entry) < ufunc_count ? restore_loops : restore_function)(entry);
  });
  module.def("tally", [=](const std::string& name, bool has_escaped) {
    const Tally& tally = (has_escaped ? escaped : taken)[int(entry_of(name))];
    return std::pair(tally.calls.load(), double(tally.nanoseconds) * 1e-9);
  });
  module.def("start_timing", [] { is_timing = true; });
  module.def("set_dot_warns", [](bool warns) { dot_warns = warns; });
  module.def("set_numpy_has_matrix_unit", [](bool has) { numpy_has_matrix_unit = has; });
}

py::dict describe_machine() {
  const Machine& machine = runtime::machine();
  py::list available;
  for (const Backend& backend : std::span(backends, backend_count))
    if (runtime::supports(runtime::cpu_features(), backend)) available.append(backend.name);
  using py::arg;
  py::list topology;
  for (const runtime::CoreGroup& group : runtime::core_groups())
    topology.append(py::dict(arg("cores") = group.cores, arg("node") = group.node,
                             arg("class") = group.core_class));
  return py::dict(
      arg("isa") = machine.backend->name, arg("available_isas") = available,
      arg("cpu_profile") = machine.cpu.name, arg("topology") = topology,
      arg("caches") = py::dict(arg("l1d") = machine.caches.l1d, arg("l2") = machine.caches.l2,
                               arg("l3") = machine.caches.l3));
}

void raise_value_error(std::exception_ptr exception) try {
  if (exception) std::rethrow_exception(exception);
} catch (const std::invalid_argument& error) {
  py::set_error(PyExc_ValueError, text_of(error.what()));
}

py::object buffer_bounds(py::handle object) {
  PyArrayObject* array = as_plain_array(object.ptr());
  Extent buffer;
  if (!array || !find_buffer(array, buffer)) return py::none();
  return py::make_tuple(buffer.begin, buffer.end);
}

bool is_in_bounds(py::handle object) {
  PyArrayObject* array = as_plain_array(object.ptr());
  Extent extent;
  return array && stays_in_buffer(array, extent);
}

}  // namespace
}  // namespace gemmkit::bindings

// By this symbol threadpoolctl tells the extension from others of the same file name.
extern "C" PYBIND11_EXPORT void gemmkit_python_extension() {}

PYBIND11_MODULE(_native, module, pybind11::mod_gil_not_used()) {
  using namespace gemmkit;
  using namespace gemmkit::bindings;
  if (PyArray_ImportNumPyAPI() < 0 || PyUFunc_ImportUFuncAPI() < 0) throw py::error_already_set();
  if (const char* error = runtime::machine_error()) throw py::import_error(error);
  runtime::load_environment();
  py::object memmap = py::module_::import("numpy").attr("memmap");
  memmap_type = reinterpret_cast<PyTypeObject*>(memmap.release().ptr());

  for (auto add :
       {add_arguments, add_attention, add_batched, add_context, add_dot, add_einsum, add_entries,
        add_kept_plan, add_linalg, add_mapped, add_packed, add_torch, add_workspace})
    if (!add(module.ptr())) throw py::error_already_set();
  py::register_local_exception_translator(raise_value_error);
  add_dlpack(module);
  add_predict(module);
  add_tuning(module);
  add_tables(module);
  add_settings(module);
  add_hooks(module);
  module.def("describe_machine", describe_machine);
  module.def("buffer_bounds", buffer_bounds);
  module.def("is_in_bounds", is_in_bounds);
  module.def("set_main_thread", [](unsigned long identifier) { main_thread = identifier; });
  module.def("allocation_count", runtime::allocation_count);
  module.def("usable_cpus", runtime::usable_cpus);
  module.def("blas_threads", runtime::blas_threads);
  module.def("pool_thread_count", runtime::pool_thread_count);
}
