# shellcheck shell=bash
# What the scripts of this folder share. They are for Debian or Ubuntu on x86-64.
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "${BASH_SOURCE[0]}")/.."
unset PYTHONPATH
export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1 NINJA_STATUS=

# Builds with the same compiler share their objects, across checkouts too, as long as each build
# folder lies directly in build/.
tools/install_apt.sh ccache g++
export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1 CMAKE_CXX_COMPILER_LAUNCHER=ccache
export CMAKE_GENERATOR=Ninja CXX=g++

# use_tools PACKAGE...: installs them, with CMake, Ninja and uv, and puts them on the PATH.
use_tools() {
  [ -d build/tools ] || python3 -m venv build/tools
  [ -x build/tools/bin/uv ] || build/tools/bin/pip install uv
  build/tools/bin/uv pip install --quiet --python build/tools cmake ninja "$@"
  PATH=$PWD/build/tools/bin:$PATH
}

use_zig() {
  use_tools 'ziglang==0.17.*'
  PATH=$(python -c 'import ziglang; print(ziglang.__path__[0])'):$PATH
}

# use_compiler NAME: gcc11 to gcc16, or clang16 to clang22. What it links needs only glibc 2.28.
use_compiler() {
  local folder
  folder=$(tools/install_toolchain.sh "$1")
  case $1 in
    gcc*) CXX=$folder/bin/x86_64-conda-linux-gnu-g++ ;;
    *) CXX=$folder/bin/clang++ ;;
  esac
  export LDFLAGS="-static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL"
}

# build_wheel NAME PYTHON [PIP_OPTION...]: builds in build/NAME, and leaves the wheel in its dist/.
build_wheel() {
  local log=build/$1.log
  rm -rf "build/$1"
  PIP_QUIET=0 "$2" -m pip wheel --verbose --no-deps --wheel-dir "build/$1/dist" \
    -Cbuild-dir="build/$1" -Ccmake.define.GEMMKIT_WERROR=ON "${@:3}" . >"$log" 2>&1 ||
    { tail -n 80 "$log" && false; }
  # -Werror does not reach those of the linker, or of CMake.
  if grep -E 'warning:|CMake Warning' "$log"; then false; fi
}

# new_environment FOLDER PYTHON PIP_ARGUMENT...
new_environment() {
  "$2" -m venv --clear --without-pip "$1"
  uv pip install --quiet --python "$1/bin/python" "${@:3}"
}

# conform HOW COMMAND...: runs the conformance suite, and keeps its strict-mode digests.
conform() { "${@:2}" | tr -d '\r' | sed "s/^/$1: /" | tee -a "$digests"; }

# run_stages STAGE...: calls `stage STAGE` for each in a subshell, so that one failure does not hide
# the next, and then compares the digests.
run_stages() {
  local name start status failed=()
  digests=$(mktemp)
  for name; do
    echo "== $name"
    start=$SECONDS
    set +e
    (set -e && stage "$name")
    status=$?
    set -e
    [ $status = 0 ] || failed+=("$name")
    echo "== $name: exit status $status after $((SECONDS - start)) s"
  done
  case $(awk '{ print $NF }' "$digests" | sort -u | wc -l) in
    0) ;;
    1) echo "All $(wc -l <"$digests") runs have the same strict digest." ;;
    *) failed+=("the strict digests, which differ") ;;
  esac
  rm "$digests"
  [ ${#failed[@]} = 0 ] || { echo "Failed: ${failed[*]}" >&2 && false; }
}
