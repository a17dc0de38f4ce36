// The time model, for gemmkit.shapes. A shape is its record in a log, and hardware is a dict.
#include "bindings/common/dicts.h"

#include <cstring>
#include <vector>

#include "plan/cpu_profile.h"
#include "predict/rank.h"
#include "runtime/machine.h"
#include "runtime/settings.h"
#include "tuning/shape.h"

namespace gemmkit::bindings {
namespace {

using predict::Hardware;

// Not gil_scoped_release, whose destructor would end the process in a daemon thread at exit.
template <class Work>
auto without_gil(Work work) {
  PyThreadState* thread = PyEval_SaveThread();
  const auto result = work();
  PyEval_RestoreThread(thread);
  return result;
}

Hardware hardware_of(const py::dict& fields) {
  const auto whole = [&](const char* name) { return fields[name].cast<Index>(); };
  const int cores = fields["cores"].cast<int>();
  const Caches caches{whole("l1d_bytes"), whole("l2_bytes"), whole("l3_bytes"), cores};
  Hardware hardware{.machine = predict::described_machine(
                        fields["isa"].cast<std::string>().c_str(), caches,
                        fields["has_near_l3"].cast<bool>(), &runtime::machine()),
                    .cores = cores,
                    .cores_per_l3 = fields["cores_per_l3"].cast<int>()};
  for (const predict::HardwareRate& rate : predict::hardware_rates)
    hardware.*rate.value = fields[rate.name].cast<double>();
  if (!is_plausible(hardware)) throw py::value_error("The hardware is not valid.");
  return hardware;
}

py::dict fields_of(const Hardware& hardware) {
  const Machine& machine = hardware.machine;
  py::dict fields;
  fields["isa"] = machine.backend->name;
  fields["cores"] = hardware.cores;
  fields["cores_per_l3"] = hardware.cores_per_l3;
  fields["l1d_bytes"] = machine.caches.l1d;
  fields["l2_bytes"] = machine.caches.l2;
  fields["l3_bytes"] = machine.caches.l3;
  fields["has_near_l3"] = has_near_l3(*machine.profile);
  for (const predict::HardwareRate& rate : predict::hardware_rates)
    fields[rate.name] = hardware.*rate.value;
  return fields;
}

// A shape on some hardware, with this many threads unless it names its own.
struct Scenario {
  Scenario(const std::string& record, const py::dict& fields, int threads)
      : shape(tuning::read_shape(record)),
        hardware(hardware_of(fields)),
        key(tuning::key_of(shape, hardware.machine)) {
    settings.threads = clamp<int>(shape.threads ? shape.threads : threads, 1, max_threads);
    settings.strict = shape.strict;
  }

  const tuning::Shape shape;
  const Hardware hardware;
  const ProblemKey key;
  Settings settings = runtime::current_settings();
};

// (choices, plan, seconds, same bits as the default) of the fastest candidates.
py::list rank_plans(const std::string& record, const py::dict& hardware, int threads, Index top,
                    const py::dict& fixed, uint32_t routes, const py::object& same_bits_as) {
  const Scenario on(record, hardware, threads);
  const PlanOverrides reference = overrides_of(same_bits_as.is_none() ? py::dict() : same_bits_as);
  const predict::Space space{overrides_of(fixed), routes,
                             same_bits_as.is_none() ? nullptr : &reference};
  Job job(on.key.problem(), on.hardware.machine, on.settings.strict);
  Plan usual;
  if (!job.kernels || !plan_job(job, on.hardware.machine, on.settings, {}, usual))
    throw py::value_error("There is no kernel for " + record + ".");

  std::vector<predict::Candidate> best(clamp<Index>(top, 0, predict::max_candidates));
  best.resize(predict::rank(on.key.problem(), on.hardware, on.settings, space, std::ssize(best),
                            [&](Index place, const auto& found) { best[place] = found; }));
  py::list ranked;
  for (const auto& [forced, plan, seconds] : best)
    ranked.append(
        py::make_tuple(dict_of(forced), dict_of(plan), seconds, predict::same_bits(plan, usual)));
  return ranked;
}

// For fitting the model: None, or the Plan with these choices and its time, as the bytes of a
// double, under each of the predict::Costs that `all_costs` holds.
py::object estimate_plan(const std::string& record, const py::dict& hardware, int threads,
                         const py::dict& choices, std::string_view all_costs) {
  const Scenario on(record, hardware, threads);
  if (all_costs.size() % sizeof(predict::Costs))
    throw py::value_error("These are not the costs of this build.");
  Job job(on.key.problem(), on.hardware.machine, on.settings.strict);
  Plan plan;
  if (!job.kernels || !plan_job(job, on.hardware.machine, on.settings, overrides_of(choices), plan))
    return py::none();
  std::string times;
  for (predict::Costs costs; !all_costs.empty(); all_costs.remove_prefix(sizeof costs)) {
    std::memcpy(&costs, all_costs.data(), sizeof costs);
    const double seconds = predict::estimate_seconds(job, plan, on.hardware, costs);
    times.append(reinterpret_cast<const char*>(&seconds), sizeof seconds);
  }
  return py::make_tuple(dict_of(plan), py::bytes(times));
}

py::dict servers() {
  py::dict named;
  for (const predict::Server& server : std::span(predict::servers, predict::server_count))
    named[server.name] = fields_of(predict::hardware_of(server));
  return named;
}

// What a description of hardware may say: the ISAs, with repeats, and the range of each number.
py::dict hardware_limits() {
  using namespace predict;
  py::list isas;
  for (const Backend& backend : std::span(backends, backend_count)) isas.append(backend.name);
  for (const Backend& backend : std::span(outlines, outline_count)) isas.append(backend.name);
  py::dict rates;
  for (const HardwareRate& rate : hardware_rates)
    rates[rate.name] = py::make_tuple(rate.lowest, rate.highest);
  return py::dict(py::arg("isas") = isas, py::arg("rates") = rates,
                  py::arg("cores") = py::make_tuple(1, max_cores),
                  py::arg("bytes") = py::make_tuple(smallest_cache, largest_cache));
}

// Runs the peak loop in float64 or float32, and returns the flops done.
Index fma_peak(bool is_wide, int rounds) {
  const int family = static_cast<int>(is_wide ? Family::f64 : Family::f32);
  const FamilyKernels& kernels = *runtime::machine().backend->kernels->families[family];
  return without_gil([&] { return kernels.peak(rounds); });
}

}  // namespace

void add_predict(py::module_& module) {
  module.def("rank_plans", rank_plans);
  module.def("estimate_plan", estimate_plan);
  module.def("calibrated_hardware",
             [] { return fields_of(without_gil(runtime::calibrated_hardware)); });
  module.def("servers", servers);
  module.def("hardware_limits", hardware_limits);
  module.def("fma_peak", fma_peak);
}

}  // namespace gemmkit::bindings
