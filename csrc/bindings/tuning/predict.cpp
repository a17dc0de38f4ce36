// The cost model, for gemmkit.shapes. A shape is its record in a log, and hardware is a dict.
#include "bindings/common/dicts.h"

#include <algorithm>
#include <deque>
#include <vector>

#include "predict/rank.h"
#include "runtime/machine.h"
#include "runtime/settings.h"
#include "tuning/shape.h"

namespace gemmkit::bindings {
namespace {

// Not gil_scoped_release, whose destructor would end the process in a daemon thread at exit.
template <class Work>
auto without_gil(Work work) {
  PyThreadState* thread = PyEval_SaveThread();
  const auto result = work();
  PyEval_RestoreThread(thread);
  return result;
}

// None stands for this machine, as the planner sees it.
Machine machine_of(const py::object& hardware) {
  if (hardware.is_none()) return runtime::machine();
  const py::dict fields = hardware;
  const auto whole = [&](const char* name) { return fields[name].cast<Index>(); };
  Cpu cpu{};
  for (const predict::CpuQuantity& quantity : predict::cpu_quantities)
    cpu.*quantity.value = fields[quantity.name].cast<double>();
  const Cores cores{fields["cores"].cast<int>(), fields["cores_per_l3"].cast<int>(),
                    fields["slow_cores"].cast<int>(), fields["slow_core_speed"].cast<double>()};
  const Machine machine = predict::described_machine(
      fields["isa"].cast<std::string>().c_str(),
      {whole("l1d_bytes"), whole("l2_bytes"), whole("l3_bytes")}, cpu, cores);
  if (!predict::is_plausible(machine)) throw py::value_error("The hardware is not valid.");
  return machine;
}

py::dict fields_of(const Machine& machine) {
  const Cores& cores = machine.cores;
  const int count = cores.count ? cores.count : runtime::usable_cores();
  py::dict fields;
  fields["isa"] = machine.backend->name;
  fields["cores"] = count;
  fields["cores_per_l3"] = cores.per_group ? cores.per_group : count;
  fields["slow_cores"] = cores.slow;
  fields["slow_core_speed"] = cores.slow_speed;
  fields["l1d_bytes"] = machine.caches.l1d;
  fields["l2_bytes"] = machine.caches.l2;
  fields["l3_bytes"] = machine.caches.l3;
  const Cpu cpu = predict::as_described(machine);
  for (const predict::CpuQuantity& quantity : predict::cpu_quantities)
    fields[quantity.name] = cpu.*quantity.value;
  return fields;
}

// A shape on some hardware, with this many threads unless it names its own.
struct Scenario {
  Scenario(const std::string& record, const py::object& hardware, int threads)
      : shape(tuning::read_shape(record)),
        machine(machine_of(hardware)),
        key(tuning::key_of(shape, machine)) {
    settings.threads = clamp<int>(shape.threads ? shape.threads : threads, 1, max_threads);
    settings.strict = shape.strict;
  }

  const tuning::Shape shape;
  const Machine machine;
  const ProblemKey key;
  Settings settings = runtime::current_settings();
};

// (choices, plan, seconds, same bits as the default) of the fastest candidates.
py::list rank_plans(const std::string& record, const py::object& hardware, int threads, Index top,
                    const py::dict& fixed, uint32_t routes, const py::object& same_bits_as) {
  const Scenario on(record, hardware, threads);
  const PlanOverrides reference = overrides_of(same_bits_as.is_none() ? py::dict() : same_bits_as);
  const predict::Space space{overrides_of(fixed), routes,
                             same_bits_as.is_none() ? nullptr : &reference};
  Job job(on.key.problem(), on.machine, on.settings.strict);
  Plan usual;
  if (!job.kernels || !plan_job(job, on.machine, on.settings, {}, usual))
    throw py::value_error("There is no kernel for " + record + ".");

  std::vector<predict::Candidate> best(clamp<Index>(top, 0, predict::max_candidates));
  best.resize(predict::rank(on.key.problem(), on.machine, on.settings, space, std::ssize(best),
                            [&](Index place, const auto& found) { best[place] = found; }));
  py::list ranked;
  for (const auto& [forced, plan] : best)
    ranked.append(py::make_tuple(dict_of(forced), dict_of(plan), plan.seconds,
                                 predict::same_bits(plan, usual)));
  return ranked;
}

// The reverse of `dict_of`, as far as the cost model reads it. Such a Plan is never run.
Plan plan_of(const py::dict& fields) {
  const auto position = [&](const char* field, const auto& names) {
    const Index found =
        Token(fields[field].cast<std::string>().c_str()).position_in(names, std::ssize(names));
    if (found < 0) throw py::value_error(std::string("A plan has an unknown ") + field + ".");
    return found;
  };
  Plan plan{.route = Route(position("route", route_names))};
  plan.arithmetic.family = Family(position("family", family_names));
  plan.arithmetic.form = Form(position("form", form_names));
  for_each_number(plan, [&]<class Number>(const char* name, Number& number) {
    if (fields.contains(name)) number = fields[name].cast<Number>();
  });
  return plan;
}

// A recording is a file, so its plans may be anything. This is what the counts of work rely on.
bool can_be_priced(Job& job, const Plan& plan) {
  const Schedule& s = plan.schedule;
  const Index sizes[] = {
      plan.arithmetic.kc, plan.tasks, s.tile_rows, s.tile_cols, s.mc,        s.nc,
      s.depth_step,       s.workers,  s.groups,    s.row_tasks, s.col_tasks, s.task_cols,
      s.task_products};
  if (std::ranges::min(sizes) < 1 || s.split_k_slots < 0 ||
      !job.table->families[static_cast<int>(plan.arithmetic.family)] ||
      (plan.arithmetic.as_real && !job.has_real_view()))
    return false;
  adopt(job, plan);
  if (plan.arithmetic.quantizes_lhs) return job.packed_b && job.packed_b->quantizes_lhs;
  if (s.transposes_rhs) return job.transposing_for(job.b, job.m);
  return s.across || s.pack_rhs || job.kernels->group > 1 || job.tiles_for(job.b, job.packed_b);
}

// Recorded plans, to be priced again and again under other constants.
class PricedPlans {
 public:
  void add(const std::string& record, const py::object& hardware, const py::list& plans) {
    Recorded& product = products_.emplace_back(record, hardware);
    for (const py::handle fields : plans) {
      const Plan plan = plan_of(fields.cast<py::dict>());
      Job job(product.on.key.problem(), product.on.machine, plan.arithmetic.strict);
      if (!job.kernels || !can_be_priced(job, plan))
        throw py::value_error("A plan does not belong to " + record + ".");
      product.plans.push_back(plan);
    }
  }

  // The bytes of a double for each plan, in the order in which they were added.
  py::bytes seconds(const py::dict& values) const {
    Constants constants;
#define CONSTANT(name, value) constants.name = values[#name].cast<double>();
#include "plan/constants.h"
#undef CONSTANT
    std::vector<double> all;
    for (const auto& [on, plans] : products_) {
      const CostModel model(on.machine, constants);
      for (const Plan& plan : plans) {
        Job job(on.key.problem(), on.machine, plan.arithmetic.strict);
        adopt(job, plan);
        all.push_back(estimate_seconds(job, plan, model));
      }
    }
    return {reinterpret_cast<const char*>(all.data()), all.size() * sizeof(double)};
  }

 private:
  struct Recorded {
    Recorded(const std::string& record, const py::object& hardware) : on(record, hardware, 1) {}
    const Scenario on;
    std::vector<Plan> plans;
  };
  std::deque<Recorded> products_;
};

py::dict model_constants() {
  py::dict values;
#define CONSTANT(name, value) values[#name] = fitted_constants.name;
#include "plan/constants.h"
#undef CONSTANT
  return values;
}

py::dict servers() {
  using namespace predict;
  py::dict named;
  for (const KnownMachine& known : std::span(known_machines, known_machine_count))
    named[known.name] = fields_of(predict::machine_of(known));
  return named;
}

// What a description of hardware may say: the ISAs, with repeats, and the range of each number.
py::dict hardware_limits() {
  using namespace predict;
  py::list isas;
  for (const Backend& backend : std::span(backends, backend_count)) isas.append(backend.name);
  for (const Backend& backend : std::span(outlines, outline_count)) isas.append(backend.name);
  py::dict rates;
  for (const CpuQuantity& quantity : cpu_quantities)
    rates[quantity.name] = py::make_tuple(quantity.lowest, quantity.highest);
  rates["slow_core_speed"] = py::make_tuple(slowest_core, 1);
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
  module.def("model_constants", model_constants);
  py::class_<PricedPlans>(module, "PricedPlans")
      .def(py::init())
      .def("add", &PricedPlans::add)
      .def("seconds", &PricedPlans::seconds);
  module.def("planner_hardware", [] { return fields_of(runtime::machine()); });
  module.def("plan_seconds", [](py::handle plan) { return kept_plan_of(plan).plan.seconds; });
  module.def("calibrated_hardware",
             [] { return fields_of(without_gil(runtime::measured_machine)); });
  module.def("servers", servers);
  module.def("hardware_limits", hardware_limits);
  module.def("fma_peak", fma_peak);
}

}  // namespace gemmkit::bindings
