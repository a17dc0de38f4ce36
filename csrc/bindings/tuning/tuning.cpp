// What gemmkit.shapes needs of csrc/tuning and csrc/generated. Paths are bytes.
#include "bindings/common/dicts.h"

#include <stdexcept>

#include "bindings/common/objects.h"
#include "generated/loader.h"
#include "runtime/machine.h"
#include "runtime/trusted_path.h"
#include "tuning/judge.h"
#include "tuning/log.h"
#include "tuning/online.h"
#include "tuning/state.h"
#include "tuning/table.h"
#include "tuning/words.h"

namespace gemmkit::bindings {
namespace {

// Keeps changes of the tuning state apart where no GIL does. Unlike a mutex, a critical section is
// never held across a fork.
struct TuningLock {
#ifdef Py_GIL_DISABLED
  TuningLock() { PyCriticalSection_Begin(&section, reinterpret_cast<PyObject*>(kept_plan_type)); }
  ~TuningLock() { PyCriticalSection_End(&section); }
  PyCriticalSection section;
#endif
};

// Called once, at the import, so that a bad variable is reported there. From then on, tables are
// read only by threads that hold the GIL, and `decode` turns their bytes into text.
void start_tuning(py::function decode) {
  static py::handle decoder;
  decoder = decode.release();
  tuning::table_to_utf8 = [](const std::string& bytes) {
    return decoder(py::bytes(bytes)).cast<std::string>();
  };
  tuning::current_state();
}

// A tuple for each entry, whose last item is why the entry is refused here, or empty.
py::list read_table(const std::string& path) {
  const std::vector<tuning::TableLine> entries = tuning::read_table_file(path);
  const tuning::Table table(path, entries, false);
  auto refusal = table.refusals().begin();
  py::list rows;
  for (const tuning::TableLine& e : entries) {
    const bool is_refused = refusal != table.refusals().end() && refusal->line == e.line;
    rows.append(py::make_tuple(e.line, e.cpu, e.isa, tuning::spell(e.shape), dict_of(e.choices),
                               py::bytes(e.library), e.kernel, e.before_ns, e.after_ns, e.top,
                               text_of(is_refused ? refusal++->message : "")));
  }
  return rows;
}

// Returns the warnings.
py::list use_table(const std::string& path, const std::string& bytes) {
  py::list warnings;
  for (const std::string& text : tuning::use_table(path, &bytes)) warnings.append(text_of(text));
  return warnings;
}

py::dict describe_tuning() {
  const auto path_of = [](const auto* file) {
    return file ? py::object(text_of(file->path())) : py::none();
  };
  const tuning::TuningState& state = tuning::current_state();
  return py::dict(py::arg("log_shapes") = path_of(state.log),
                  py::arg("tuning_table") = path_of(state.table),
                  py::arg("online_tuning") = state.online != nullptr);
}

// The shapes tried, those with a new winner, and the seconds spent; zeros while it is off.
py::tuple online_totals() {
  const tuning::Online* online = tuning::current_state().online;
  const auto totals = online ? online->totals() : tuning::Online::Totals{};
  return py::make_tuple(totals.trials, totals.wins, double(totals.time) * 1e-9);
}

// The fields of a Verdict, from a list of each product's speed-ups.
py::tuple judge(const py::list& speedups, double required_gain) {
  std::vector<tuning::Speedups> products;
  for (const py::handle rounds : speedups) {
    if (py::len(rounds) == 0) throw py::value_error("A product has no rounds.");
    tuning::Speedups& copy = products.emplace_back();
    for (const py::handle speedup : rounds) copy.push_back(speedup.cast<double>());
  }
  const tuning::Verdict verdict = tuning::judge(products, required_gain);
  return py::make_tuple(verdict.speedup, verdict.worst, verdict.margin, verdict.is_harmless,
                        verdict.is_faster);
}

double required_gain(py::handle incumbent, py::handle challenger, double seconds) {
  return tuning::required_gain(kept_plan_of(incumbent).plan, kept_plan_of(challenger).plan,
                               seconds);
}

// A dict of the Signature's fields, or a string that says why no kernel can be generated.
py::object kernel_signature(py::handle plan) {
  const KeptPlan& kept = kept_plan_of(plan);
  Signature signature;
  if (const char* reason =
          signature_of(kept.key.problem(), runtime::machine(), kept.plan, signature))
    return py::str(reason);
  py::dict fields;
  Token names(signature_fields);
  for (const Index value :
       std::bit_cast<std::array<Index, sizeof signature / sizeof(Index)>>(signature))
    fields[py::str(tuning::view_of(names.take(' ')))] = value;
  return fields;
}

// Returns whether that kernel fits the Plan.
bool adopt_kernel(py::handle plan, const std::string& library, const std::string& name) {
  KeptPlan& kept = kept_plan_of(plan);
  std::string error;
  const GeneratedKernel* kernel = runtime::find_generated(library, name, error);
  if (!kernel) throw std::invalid_argument("Cannot use " + library + ": " + error + ".");
  return adopt_generated(kept.key.problem(), runtime::machine(), *kernel, kept.plan);
}

}  // namespace

void add_tuning(py::module_& module) {
  using Path = const std::string&;
  const py::call_guard<TuningLock> locked;
  module.def("start_tuning", start_tuning);
  module.attr("MAX_TABLE_BYTES") = tuning::max_table_bytes;
  module.def("why_untrusted", [](Path path) { return text_of(runtime::why_untrusted(path)); });
  module.def("read_table", read_table);
  module.def("use_table", use_table, locked);
  module.def("use_log", [](Path path) { return py::bytes(tuning::use_log(path)); }, locked);
  module.def("use_online_tuning", tuning::use_online_tuning, locked);
  module.def("exchange_bypass", tuning::exchange_bypass);
  module.def("exchange_forced", [](const py::dict& choices) {
    return dict_of(tuning::exchange_plan_overrides(overrides_of(choices)));
  });
  module.def("describe_tuning", describe_tuning);
  module.def("online_totals", online_totals);
  module.def("judge", judge);
  module.def("required_gain", required_gain);
  module.def("cpu_name", runtime::cpu_name);
  module.def("describe_plan", [](py::handle plan) { return dict_of(kept_plan_of(plan).plan); });
  module.def("kernel_signature", kernel_signature);
  module.def("adopt_kernel", adopt_kernel);
}

}  // namespace gemmkit::bindings
