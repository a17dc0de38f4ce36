#!/bin/bash
# Usage: test_backends.sh [STAGE...]
# Stages: native sanitizers bindings emulated aarch64 wasm (default: all)
# Builds the native tests for each backend, runs them, and compares the strict-mode digests.
# It installs its tools, with apt and into build/tools.
source "$(dirname "$0")/common.sh"
work=$PWD/build

tools/install_apt.sh doctest-dev g++-aarch64-linux-gnu libblas-test libblas3 liblapack-test \
  liblapack3 qemu-user
use_tools

# build FOLDER TARGETS [CMAKE_OPTION...]
build() {
  cmake -S . -B "$work/$1" -DGEMMKIT_TESTS=ON -DGEMMKIT_WERROR=ON "${@:3}" >/dev/null
  # shellcheck disable=SC2086
  ninja -C "$work/$1" -j "$(nproc)" --quiet $2
}

native() {
  local folder=$work/native
  build native all
  python tools/check_objects.py "$folder"
  "$folder/tests/native/unit_tests"
  conform native "$folder/tests/native/conformance"
  "$folder/tests/native/conformance" --fuzz 60000 0
  conform native "$folder/tests/native/conformance" mock-unit
  conform "qemu Nehalem" qemu-x86_64 -cpu Nehalem "$folder/tests/native/conformance"
  tools/test_blas.sh "$folder/libgemmkit.so"

  rm -rf "$work/prefix" "$work/consumer"
  cmake --install "$folder" --prefix "$work/prefix" >/dev/null
  ctest --build-and-test tests/native/consumer "$work/consumer" --build-generator Ninja \
    --build-options -DCMAKE_PREFIX_PATH="$work/prefix" \
    --test-command ctest --output-on-failure --no-tests=error | tail -n 12
  cc -Wall -Werror -fopenmp -Icsrc/include examples/c/openmp.c "$folder/libgemmkit_core.a" -o "$folder/openmp"
  "$folder/openmp"
}

sanitizers() {
  # Their runtimes cannot cope with the address randomisation of recent kernels.
  local tests=$work/native/tests/native fixed=(setarch --addr-no-randomize) kind
  for kind in asan tsan; do
    build native "conformance_$kind unit_tests_$kind"
    "${fixed[@]}" "$tests/unit_tests_$kind"
    conform $kind "${fixed[@]}" "$tests/conformance_$kind" scalar mock-unit
    "${fixed[@]}" "$tests/conformance_$kind" --fuzz 3000 100000
  done
}

# The Python extension under AddressSanitizer and UBSan, on the tests that feed it bad input.
bindings() {
  use_tools chardet hypothesis ml_dtypes numpy py-cpuinfo pybind11 pytest tabulate tqdm
  build native native_asan -DGEMMKIT_PYTHON=ON -DPython_EXECUTABLE="$work/tools/bin/python" \
    -Dpybind11_DIR="$(python -m pybind11 --cmakedir)"
  rm -rf "$work/python"
  cp -r python "$work/python"
  cp "$work"/native/tests/native/asan/_native*.so "$work/python/gemmkit"
  LD_PRELOAD="$(g++ -print-file-name=libasan.so) $(g++ -print-file-name=libstdc++.so)" \
    ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONMALLOC=malloc \
    PYTHONPATH=$work/python setarch --addr-no-randomize python -m pytest -q --capture=sys \
    -k "not size_limit" tests/readers \
    tests/api/test_{batched,fast_path,matmul,packed,plans,repeated_calls,validation}.py
}

emulated() {
  local host=()
  grep -qw avx2 /proc/cpuinfo || host=(qemu-x86_64 -cpu Haswell)
  build native conformance_emulated
  conform "emulated intrinsics" "${host[@]}" "$work/native/tests/native/conformance_emulated" \
    avx512 avx512vnni avx512bf16
  "${host[@]}" "$work/native/tests/native/conformance_emulated" --fuzz 1500 200000 \
    avx512 avx512vnni avx512bf16
  # This backend takes its other kernels from avx2, whose masked loads fault under qemu.
  [ ${#host[@]} -gt 0 ] ||
    conform "emulated intrinsics" "$work/native/tests/native/conformance_emulated" avxvnni
}

aarch64() {
  local tests=$work/aarch64/tests/native qemu=(qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu)
  build aarch64 all -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
    -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ -Ddoctest_DIR=/usr/lib/cmake/doctest
  python tools/check_objects.py "$work/aarch64" aarch64-linux-gnu-
  # qemu has threads of its own, and ignores a limit on the address space.
  "${qemu[@]}" neoverse-n1 "$tests/unit_tests" --test-case-exclude='*forked*,*cannot start*'
  conform "qemu Cortex-A53" "${qemu[@]}" cortex-a53 "$tests/conformance"
  conform "qemu Neoverse N1" "${qemu[@]}" neoverse-n1 "$tests/conformance" neondot
  "${qemu[@]}" neoverse-n1 "$tests/conformance" --fuzz 3000 300000 neon neondot
  # Without FA64, as on Apple's cores, NEON is illegal in streaming mode. The lengths are in bytes.
  local sme=max,pauth=off,sme_fa64=off,sme-default-vector-length bytes
  for bytes in 16 32 64; do
    "${qemu[@]}" $sme=$bytes "$tests/unit_tests" --test-case='SME*,*matrix unit*' --no-skip
    conform "qemu SME of $((8 * bytes)) bits" "${qemu[@]}" $sme=$bytes "$tests/conformance" sme
  done
  "${qemu[@]}" $sme=64 "$tests/conformance" --fuzz 3000 400000 neoni8mm smef32 sme
}

wasm() {
  use_zig
  use_tools 'wasmtime==51.*'
  command -v node >/dev/null || tools/install_apt.sh nodejs
  CXXFLAGS="-matomics -mbulk-memory" build wasm "conformance gemmkit_core" \
    --toolchain "$PWD/cmake/wasm32.cmake" -DCMAKE_CXX_COMPILER_LAUNCHER=
  conform wasmtime python tools/run_wasm.py "$work/wasm/tests/native/conformance.wasm"
  zig cc -target wasm32-freestanding -O2 -matomics -mbulk-memory -Icsrc/include \
    examples/c/wasm_threads.c "$work/wasm/libgemmkit_core.a" -o "$work/wasm/threads.wasm" \
    -Wl,--no-entry,--import-memory,--shared-memory,--max-memory=16777216,--export=__stack_pointer
  node examples/c/wasm_threads.mjs "$work/wasm/threads.wasm"
}

stage() {
  case $1 in
    native | sanitizers | bindings | emulated | aarch64 | wasm) "$1" ;;
    *) echo "There is no stage '$1'." >&2 && false ;;
  esac
}

[ $# -gt 0 ] || set -- native sanitizers bindings emulated aarch64 wasm
run_stages "$@"
