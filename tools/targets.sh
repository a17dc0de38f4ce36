# shellcheck shell=bash
# The cross-compilers. Source it after common.sh.

# use_target PLATFORM: win-64, linux-aarch64, osx-arm64 or osx-64, with CPython 3.11. It sets the
# variables that CMake and scikit-build-core read, and `options` for CMake's command line.
use_target() {
  local include=include/python3.11 system cpu
  target_python=$(tools/install_toolchain.sh "python-$1")
  options=()
  case $1 in
    win-64)
      system=Windows cpu=AMD64 triple=x86_64-pc-windows-msvc include=include
      PATH=$(tools/install_toolchain.sh mingw)/bin:$PATH # Clang takes its headers and linker.
      use_clang_for x86_64-w64-mingw32
      CXXFLAGS+=" -femulated-tls" # As this libstdc++ was built.
      export SETUPTOOLS_EXT_SUFFIX=.cp311-win_amd64.pyd
      options=("-DPython_LIBRARY=$target_python/libs/python311.lib"
        "-DCMAKE_STRIP=$(command -v x86_64-w64-mingw32-strip)")
      ;;
    linux-aarch64)
      system=Linux cpu=aarch64 triple=aarch64-manylinux_2_28
      tools/install_apt.sh g++-aarch64-linux-gnu
      CXX=aarch64-linux-gnu-g++
      export SETUPTOOLS_EXT_SUFFIX=.cpython-311-aarch64-linux-gnu.so
      ;;
    osx-arm64) system=Darwin cpu=arm64 triple=aarch64-apple-darwin && use_macos_headers $cpu ;;
    osx-64) system=Darwin cpu=x86_64 triple=x86_64-apple-darwin && use_macos_headers $cpu ;;
  esac
  install_for_target "build/numpy-$1" numpy # Its headers differ between platforms.
  options+=("-DCMAKE_SYSTEM_NAME=$system" "-DCMAKE_SYSTEM_PROCESSOR=$cpu"
    "-DPython_INCLUDE_DIR=$target_python/$include"
    "-DPython_NumPy_INCLUDE_DIR=$PWD/build/numpy-$1/numpy/_core/include")
}

# install_for_target FOLDER PIP_ARGUMENT...
install_for_target() {
  uv pip install --quiet --only-binary :all: --python-version 3.11 --python-platform "$triple" \
    --target "$@"
}

use_clang_for() {
  CXX=$(tools/install_toolchain.sh clang22)/bin/clang++
  export CXX CXXFLAGS="--no-default-config --target=$1"
}

# Zig carries the headers of macOS and libc++. It leaves libc++'s configuration to the command line.
# With the annotations on, what macOS 11 lacks is an error.
use_macos_headers() {
  local lib name
  use_zig
  lib=$(dirname "$(command -v zig)")/lib
  use_clang_for "$1-apple-macos11"
  CXXFLAGS+=" -nostdlibinc -isystem $lib/libcxx/include -isystem $lib/libcxxabi/include"
  CXXFLAGS+=" -idirafter $lib/libc/include/any-darwin-any"
  for name in THREADS MONOTONIC_CLOCK FILESYSTEM LOCALIZATION UNICODE WIDE_CHARACTERS \
    VENDOR_AVAILABILITY_ANNOTATIONS; do
    CXXFLAGS+=" -D_LIBCPP_HAS_$name=1"
  done
  CXXFLAGS+=" -D_LIBCPP_ABI_VERSION=1 -D_LIBCPP_ABI_NAMESPACE=__1 -D_LIBCPP_PSTL_BACKEND_SERIAL"
  CXXFLAGS+=" -D_LIBCPP_HARDENING_MODE_DEFAULT=_LIBCPP_HARDENING_MODE_NONE"
  CXXFLAGS+=" -D_LIBCPP_ASSERTION_SEMANTIC_DEFAULT=_LIBCPP_ASSERTION_SEMANTIC_IGNORE"
  options=(-DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY -DCMAKE_INSTALL_NAME_TOOL=false)
}

# use_macos_libraries PLATFORM, after use_target: lets it link too. Zig has a list of libSystem's
# symbols, and conda-forge's libc++ stands in for the system's.
use_macos_libraries() {
  local lib=$PWD/build/libraries-$1 llvm
  llvm=$(tools/install_toolchain.sh llvm)/bin
  PATH=$PATH:$llvm
  mkdir -p "$lib"
  # LLD does not know the newest variant of arm64e, which is only another name here.
  sed 's/arm64e\.x1-/arm64-/g' "$(dirname "$(command -v zig)")/lib/libc/darwin/libSystem.tbd" \
    >"$lib/libSystem.tbd"
  cp "$(tools/install_toolchain.sh "libcxx-$1")/lib/libc++.1.0.dylib" "$lib/libc++.dylib"
  "$llvm/llvm-install-name-tool" -id /usr/lib/libc++.1.dylib "$lib/libc++.dylib"
  export LDFLAGS="-fuse-ld=lld --ld-path=$llvm/ld64.lld -L$lib"
  export SETUPTOOLS_EXT_SUFFIX=.cpython-311-darwin.so
  options+=("-DCMAKE_AR=$llvm/llvm-ar" "-DCMAKE_RANLIB=$llvm/llvm-ranlib"
    "-DCMAKE_STRIP=$llvm/llvm-strip" "-DCMAKE_INSTALL_NAME_TOOL=$llvm/llvm-install-name-tool")
}
