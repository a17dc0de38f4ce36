#include <doctest/doctest.h>

#include <thread>

#include "runtime/environment.h"
#include "runtime/text.h"

namespace gemmkit::runtime {
namespace {

constexpr int kc = [] {
  int knob = 0;
  while (knob_table[knob].value != &Knobs::kc) ++knob;
  return knob;
}();

Environment parse(const std::vector<std::string>& entries, Index cpus = 6) {
  return parse_environment(entries, cpus);
}

std::string only_warning(const Environment& environment) {
  REQUIRE(environment.warnings.size() == 1);
  return environment.warnings[0];
}

TEST_CASE("every setting has a variable that takes its whole range") {
  for (int setting = 0; setting < setting_count; ++setting) {
    const Knob range = range_of(setting);
    const std::string name = "GEMMKIT_" + upper_case(range.name) + "= ";
    for (Index value : {range.lowest, range.highest}) {
      const Environment environment = parse({(name + std::to_string(value)).c_str()});
      CHECK(environment.values[setting] == value);
      CHECK(environment.warnings.empty());
    }
    for (const char* bad : {"-1", "1.5", "12k", "0x10", "1 2", "9223372036854775808"}) {
      const Environment environment = parse({(name + bad).c_str()});
      CHECK(environment.values[setting] == unset);
      CHECK(environment.warnings.size() == 1);
    }
  }
}

TEST_CASE("the thread count: GEMMKIT_NUM_THREADS, OMP_NUM_THREADS, the CPUs") {
  CHECK(parse({"GEMMKIT_NUM_THREADS=3", "OMP_NUM_THREADS=5"}).values[threads_setting] == 3);
  CHECK(parse({"GEMMKIT_NUM_THREADS=", "OMP_NUM_THREADS=5,2"}).values[threads_setting] == 5);
  CHECK(parse({}).defaults[threads_setting] == 6);
  CHECK(parse({}, 5000).defaults[threads_setting] == max_threads);
}

TEST_CASE("the lowest of BLAS's variables is a limit, unless gemmkit's own is valid") {
  for (const std::string library : {"OPENBLAS", "OPENBLAS_DEFAULT", "GOTO", "MKL", "BLIS"})
    CHECK(parse({library + "_NUM_THREADS=2"}).blas_thread_limit == 2);
  CHECK(parse({"VECLIB_MAXIMUM_THREADS=1"}).blas_thread_limit == 1);
  CHECK(parse({"MKL_NUM_THREADS=2,1", "OPENBLAS_NUM_THREADS=3"}).blas_thread_limit == 2);
  CHECK(parse({"MKL_NUM_THREADS=2", "GEMMKIT_NUM_THREADS=3"}).blas_thread_limit == unset);
  CHECK(parse({"MKL_NUM_THREADS=2", "GEMMKIT_NUM_THREADS=x"}).blas_thread_limit == 2);
  CHECK(parse({"MKL_NUM_THREADS=2"}).defaults[threads_setting] == 6);
  for (const std::string none : {"", "0", "-1", "all"}) {
    const Environment environment = parse({"OPENBLAS_NUM_THREADS=" + none});
    CHECK(environment.blas_thread_limit == unset);
    CHECK(environment.warnings.empty());
  }
}

TEST_CASE("a malformed value is named with the default used") {
  CHECK(only_warning(parse({"GEMMKIT_NUM_THREADS=0", "OMP_NUM_THREADS=5"})) ==
        "Ignoring GEMMKIT_NUM_THREADS='0': expected an integer from 1 to 1024. Using 5.");
  CHECK(only_warning(parse({"OMP_NUM_THREADS=all\n"})) ==
        "Ignoring OMP_NUM_THREADS='all?': expected an integer from 1 to 1024. Using 6.");
  CHECK(only_warning(parse({"GEMMKIT_STRICT=maybe"})) ==
        "Ignoring GEMMKIT_STRICT='maybe': expected 0 or 1. Using 0.");
  CHECK(parse({"GEMMKIT_STRICT=True"}).values[strict_setting] == 1);
  CHECK(parse({"GEMMKIT_STRICT=off"}).values[strict_setting] == 0);
}

TEST_CASE("a misspelt name warns") {
  CHECK(only_warning(parse({"GEMMKIT_THREADS=2"})) ==
        "Ignoring GEMMKIT_THREADS: there is no such variable. Did you mean GEMMKIT_NUM_THREADS?");
  CHECK(only_warning(parse({"gemmkit_kc=64"})) ==
        "Ignoring gemmkit_kc: there is no such variable. Did you mean GEMMKIT_KC?");
  CHECK(only_warning(parse({"GEMMKIT_ZZ=1"})) == "Ignoring GEMMKIT_ZZ: there is no such variable.");
  CHECK(parse({"GEMMKIT_REQUIRE_ISA=x", "GEMMKIT_PROFILE=y", "GEMM=1", "=", "A"}).warnings.empty());
}

TEST_CASE("override > setter > default, and an override is local to its thread") {
  const auto on_another_thread = [] {
    Index seen = unset;
    std::thread([&] { seen = current_settings().knobs.kc; }).join();
    return seen;
  };
  set_default(kc, 32);
  CHECK(current_settings().knobs.kc == 32);
  std::thread([] { set_setting(kc, 64); }).join();
  CHECK(current_settings().knobs.kc == 64);
  CHECK(exchange_override(kc, 0) == unset);
  set_setting(kc, 128);
  CHECK(current_settings().knobs.kc == 0);
  CHECK(on_another_thread() == 128);
  CHECK(exchange_override(kc, unset) == 0);
  CHECK(current_settings().knobs.kc == 128);
  set_setting(kc, unset);
  CHECK(get_setting(kc) == 32);
  set_default(kc, unset);
  CHECK(current_settings().knobs.kc == knob_table[kc].initial);
}

TEST_CASE("a reader never goes back while another thread sets") {
  constexpr Index last = 20000;
  set_setting(kc, 0);
  std::thread writer([] {
    for (Index value = 1; value <= last; ++value) set_setting(kc, value);
  });
  bool ascending = true;
  for (Index seen = 0; seen != last;) {
    const Index value = current_settings().knobs.kc;
    ascending &= value >= seen;
    seen = value;
  }
  writer.join();
  set_setting(kc, unset);
  CHECK(ascending);
}

}  // namespace
}  // namespace gemmkit::runtime
