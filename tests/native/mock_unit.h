// A matrix unit in portable code, so that its route and its strategy run on any CPU and under the
// sanitizers. It has SME's tiles and rates.
#pragma once

#include <cmath>
#include <cstring>

#include "core/matrix_unit.h"
#include "runtime/float_env.h"
#include "runtime/machine.h"

namespace gemmkit::mock {

template <class T>
T element(const Byte* panels, Index panel, Index line, Index k) {
  constexpr Index lines = unit_panel_bytes / sizeof(T);
  T x;
  std::memcpy(&x, panels + line / lines * panel + (k * lines + line % lines) * sizeof x, sizeof x);
  return x;
}

template <class T, int RowPanels, int ColPanels>
void multiply(const UnitRun& run) {
  constexpr Index lines = unit_panel_bytes / sizeof(T);
  const runtime::FloatFlags flags = runtime::take_float_flags();
  for (Index i = 0; i < RowPanels * lines; ++i)
    for (Index j = 0; j < run.count * ColPanels * lines; ++j) {
      T sum = 0;
      for (Index k = 0; k < run.depth; ++k)
        sum = std::fma(element<T>(run.a, run.panel, i, k), element<T>(run.b, run.panel, j, k), sum);
      std::memcpy(run.sums + i * run.sums_row + j * sizeof sum, &sum, sizeof sum);
    }
  runtime::take_float_flags();
  runtime::raise_float_flags(flags);
}

inline bool has_underflowed() {
  return runtime::read_float_status() & runtime::float_flag::underflow;
}

inline constexpr MatrixUnit unit = [] {
  constexpr MatrixUnit sme = sme_outline(true);
  MatrixUnit mock = sme;
  mock.float32.multiply = multiply<float, sme.float32.row_panels, sme.float32.col_panels>;
  mock.float64.multiply = multiply<double, sme.float64.row_panels, sme.float64.col_panels>;
  mock.has_underflowed = has_underflowed;
  return mock;
}();

// This CPU's backend with that unit.
inline Backend backend() {
  const Backend& real = *runtime::machine().backend;
  return {"mock-unit", real.needs, real.kernels, &unit};
}

}  // namespace gemmkit::mock
