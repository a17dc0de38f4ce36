// The suite as a WebAssembly module whose one import is a way to print. See tools/run_wasm.py.
#include "gemmkit/gemmkit.h"
#include "suite.h"

using namespace gemmkit;

extern "C" [[clang::import_module("host"), clang::import_name("print_byte")]] void print_byte(int);

namespace {

alignas(cache_line) Byte memory[conformance::region_count][conformance::region_bytes];

void print(const char* text) {
  while (*text) print_byte(*text++);
}

bool c_api_works() {
  const float a[] = {1, 2, 3, 4};
  float c[4];
  const gemmkit_matrix input{a, GEMMKIT_FLOAT32, 2, 2, 2, 1},
      output{c, GEMMKIT_FLOAT32, 2, 2, 2, 1};
  gemmkit_options options = GEMMKIT_OPTIONS_INIT;
  options.workspace = memory[0];
  options.workspace_bytes = sizeof memory[0];
  return gemmkit_gemm(&input, &input, &output, &options) == GEMMKIT_OK && c[0] == 7 && c[3] == 22 &&
         gemmkit_isa() == backends[backend_count - 1].name;
}

}  // namespace

[[clang::export_name("run")]] int run() {
  conformance::Platform platform{.regions = {}, .threads = nullptr, .print = print};
  for (int region = 0; region < conformance::region_count; ++region)
    platform.regions[region] = memory[region];
  bool passed = c_api_works();
  if (!passed) print("The C API failed.\n");
  for (int index = 0; index < backend_count; ++index)
    passed &= conformance::run_suite(backends[index], platform);
  return passed ? 0 : 1;
}
