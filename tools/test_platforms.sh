#!/bin/bash
# Usage: test_platforms.sh [STAGE...]
# Builds and tests gemmkit for every supported compiler, system and Python. docs/testing.md lists the
# stages; the default is all of them. It installs what it needs, with apt, pip and micromamba.
source "$(dirname "$0")/common.sh"
source tools/targets.sh
use_tools

# Each Python meets another NumPy, from the oldest supported to the newest.
declare -A numpy_for=([3.10]='numpy==2.0.0' [3.11]='numpy==2.1.*' [3.12]='numpy==2.2.*'
  [3.13]='numpy==2.3.*' [3.14]=numpy [3.14t]=numpy)
pytest=(-m pytest -q -p no:cacheprovider)

# compile_objects NAME [CMAKE_OPTION...]: compiles every file of the product, and links nothing.
compile_objects() {
  use_tools numpy pybind11
  rm -rf "build/$1"
  cmake -S . -B "build/$1" -DGEMMKIT_WERROR=ON -DGEMMKIT_PYTHON=ON "${@:2}" >/dev/null \
    -DPython_EXECUTABLE="$(command -v python)" -Dpybind11_DIR="$(python -m pybind11 --cmakedir)"
  ninja -C "build/$1" -t targets all | grep -oE '^[^:]+\.(o|obj)\b' |
    xargs ninja -C "build/$1" -j "$(nproc)" -k 0 --quiet
}

check_syntax() {
  options=()
  case $1 in
    gcc* | clang*) use_compiler "$1" ;;
    # Microsoft's headers are not to be had, but the engine needs none.
    msvc-abi)
      use_clang_for x86_64-pc-windows-msvc
      options=(-DCMAKE_SYSTEM_NAME=Generic -DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY
        -DGEMMKIT_HOSTED=OFF -DGEMMKIT_PYTHON=OFF)
      ;;
    *) use_target "$1" ;;
  esac
  compile_objects "syntax-$1" "${options[@]}" \
    -DCMAKE_CXX_FLAGS_RELEASE="-O2 -DNDEBUG -fsyntax-only -Wno-unused-command-line-argument"
}

test_compiler() {
  local folder=build/$1
  tools/install_apt.sh doctest-dev
  use_compiler "$1"
  build_wheel "$1" python -Ccmake.define.GEMMKIT_TESTS=ON \
    -Cbuild.targets="_native;gemmkit;gemmkit_core;conformance"
  conform "$1" "$folder/tests/native/conformance"
  python tools/check_objects.py "$folder"
  new_environment "$folder/venv" python "$folder"/dist/*.whl -r tests/requirements.txt
  "$folder/venv/bin/python" -m gemmkit
  "$folder/venv/bin/python" "${pytest[@]}" tests/numerics/test_{float_flags,strict_digests}.py \
    tests/shapes/test_generated_kernels.py tests/test_c_library.py
}

test_python() {
  local folder=build/manylinux-$1
  tools/build_manylinux.sh "$1" "${numpy_for[$1]}"
  cp tests/requirements.txt "$folder"
  # safetensors has no free-threaded wheel, and its tests skip without it.
  [[ $1 != *t ]] || sed -i /^safetensors/d "$folder/requirements.txt"
  new_environment "$folder/venv" "$(tools/install_toolchain.sh "python$1")/bin/python" \
    "$folder"/repaired/*.whl "${numpy_for[$1]}" -r "$folder/requirements.txt"
  "$folder/venv/bin/python" "${pytest[@]}" tests/api tests/numerics/test_strict_digests.py
}

test_free_threading() {
  local folder=build/tsan python
  python=$folder/venv/bin/python
  tools/install_apt.sh doctest-dev
  new_environment $folder/venv "$(tools/install_toolchain.sh python3.14t)/bin/python" \
    chardet ml_dtypes numpy py-cpuinfo pybind11 pytest tabulate threadpoolctl tqdm
  cmake -S . -B $folder -DGEMMKIT_TESTS=ON -DGEMMKIT_PYTHON=ON -DPython_EXECUTABLE="$PWD/$python" \
    -Dpybind11_DIR="$($python -m pybind11 --cmakedir)" >/dev/null
  ninja -C $folder -j "$(nproc)" --quiet native_tsan
  rm -rf $folder/python
  cp -r python $folder/python
  cp $folder/tests/native/tsan/_native*.so $folder/python/gemmkit
  setarch --addr-no-randomize env LD_PRELOAD="$(g++ -print-file-name=libtsan.so)" \
    TSAN_OPTIONS=halt_on_error=1:ignore_noninstrumented_modules=1 GEMMKIT_REQUIRE_ISA=scalar \
    OPENBLAS_NUM_THREADS=1 PYTHONPATH="$PWD/$folder/python" \
    $python "${pytest[@]}" --capture=sys tests/api/test_free_threading.py
}

# cross_build PLATFORM TAG SITE_PACKAGES: installs the wheel in a copy of that platform's Python.
cross_build() {
  use_target "$1"
  CMAKE_ARGS=${options[*]} build_wheel "$1" "$(tools/install_toolchain.sh python3.11)/bin/python" \
    -Cenv._PYTHON_HOST_PLATFORM="$2"
  cp -a "$target_python" "build/$1/python"
  install_for_target "build/$1/python/$3" "build/$1"/dist/*.whl -r tests/requirements.txt
}

# Python wants its streams to be pipes.
under_wine() { wine "$@" </dev/null 2>&1 | tr -d '\r'; }

# Windows CMake must say that there is no Clang, and then find a stand-in where LLVM installs it.
test_finding_clang() {
  local llvm="$WINEPREFIX/drive_c/Program Files/LLVM" script=build/win-64/find.cmake
  local cmake=(under_wine build/win-64/cmake/cmake/data/bin/cmake.exe -P "$script")
  install_for_target build/win-64/cmake cmake
  # shellcheck disable=SC2016
  printf '%s\n' 'include(cmake/find_clang.cmake)' 'message("${CMAKE_CXX_COMPILER}")' >"$script"
  rm -rf "$llvm"
  ("${cmake[@]}" || true) | grep 'gemmkit needs Clang'
  install -D /dev/null "$llvm/bin/clang++.exe"
  "${cmake[@]}" | grep -Fx 'C:/Program Files/LLVM/bin/clang++.exe'
  rm -r "$llvm"
}

test_windows() {
  tools/install_apt.sh wine wine64
  cross_build win-64 win-amd64 Lib/site-packages
  # No compiler runs under wine, so the reference of the numerics tests is built here.
  export DEFINITION_LIBRARY=$PWD/build/win-64/definition.dll
  x86_64-w64-mingw32-g++ -std=c++20 -O1 -ffp-contract=off -frounding-math -shared -static \
    tests/support/definition.cpp -o "$DEFINITION_LIBRARY"
  export EMULATOR=wine
  unset CXX
  # NumPy aborts on wine's own C runtime.
  export WINEPREFIX=$PWD/build/wine WINEDEBUG=-all WINEDLLOVERRIDES=ucrtbase=n
  export WINEPATH=$PWD/build/win-64/python/Library/bin
  WINEDLLOVERRIDES='' wineboot --init
  WINEDLLOVERRIDES='' test_finding_clang
  under_wine build/win-64/python/python.exe -m gemmkit
  under_wine build/win-64/python/python.exe "${pytest[@]}" tests/api tests/numerics
}

test_arm() {
  local python=$PWD/build/linux-aarch64/python/bin/emulated
  tools/install_apt.sh qemu-user
  cross_build linux-aarch64 linux-aarch64 lib/python3.11/site-packages
  # The script passes for sys.executable, so that the tests' child processes are emulated too.
  cat >"$python" <<'END'
#!/bin/sh
exec qemu-aarch64 -L /usr/aarch64-linux-gnu -0 "$0" "${0%/*}/python3.11" "$@"
END
  chmod +x "$python"
  export EMULATOR=qemu QEMU_CPU=neoverse-n1
  unset OPENBLAS_CORETYPE
  "$python" -m gemmkit
  "$python" "${pytest[@]}" tests/api tests/numerics
  export QEMU_CPU=max,pauth=off,sme_fa64=off,sme-default-vector-length=64 GEMMKIT_REQUIRE_ISA=sme
  export OPENBLAS_CORETYPE=ARMV8 # Its own SME kernels give NumPy false warnings.
  "$python" "${pytest[@]}" tests/api/test_{gguf,packed,weight_files}.py \
    tests/numerics/test_{float_flags,integers,packed_results,quantized,strict_digests}.py
}

model_arm_loops() {
  local objects=CMakeFiles/gemmkit_engine.dir/isa
  tools/install_apt.sh g++-aarch64-linux-gnu
  cmake -S . -B build/arm-loops -DGEMMKIT_WERROR=ON -DCMAKE_SYSTEM_NAME=Linux \
    -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ >/dev/null
  ninja -C build/arm-loops --quiet $objects/{neondot/,neoni8mm/paired_}{int8,codes}.cpp.o
  PATH=$(tools/install_toolchain.sh llvm)/bin:$PATH \
    python tools/model_arm_loops.py build/arm-loops
}

# The wheel cannot run here, so its binaries are read. The tag is the one that cibuildwheel asks for.
test_macos() {
  local version architecture=arm64
  [ "$1" = osx-arm64 ] || architecture=x86_64
  version=$(grep -oP 'MACOSX_DEPLOYMENT_TARGET = "\K[0-9.]+' cibuildwheel.toml)
  use_target "$1"
  use_macos_libraries "$1"
  CMAKE_ARGS=${options[*]} build_wheel "$1" "$(tools/install_toolchain.sh python3.11)/bin/python" \
    -Cenv._PYTHON_HOST_PLATFORM="macosx-$version-$architecture"
  python tools/check_macos_wheel.py "build/$1"/dist/*.whl "$target_python/lib/libpython3.11.dylib"
}

stage() {
  case $1 in
    syntax-*) check_syntax "${1#syntax-}" ;;
    gcc?? | clang??) test_compiler "$1" ;;
    python3.*) test_python "${1#python}" ;;
    free-threading) test_free_threading ;;
    windows) test_windows ;;
    arm) test_arm ;;
    arm-loops) model_arm_loops ;;
    osx-*) test_macos "$1" ;;
    packaging) tools/test_packaging.sh ;;
    lint)
      PATH=$(tools/install_toolchain.sh lint)/bin:$PATH
      actionlint .github/workflows/*.yml
      shellcheck --external-sources --source-path=SCRIPTDIR .ci/run tools/*.sh
      ;;
    *) echo "There is no stage '$1'." >&2 && false ;;
  esac
}

quick=(lint syntax-{win-64,osx-arm64})
if [ "$*" = quick ]; then
  set -- "${quick[@]}"
elif [ $# = 0 ]; then
  set -- "${quick[@]}" syntax-{gcc16,clang22,msvc-abi,osx-64} windows arm arm-loops \
    gcc{11..16} clang{16..22} python3.{10..14} python3.14t free-threading osx-arm64 osx-64 packaging
fi
run_stages "$@"
