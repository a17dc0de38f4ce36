#!/bin/bash
# Usage: install_toolchain.sh NAME
# Installs a compiler, a Python or a tool from conda-forge, unless it is there, and prints its folder.
# Names: gcc11 to gcc16, clang16 to clang22, mingw, python3.10 to python3.14, python3.14t,
#        python-win-64, python-linux-aarch64, python-osx-arm64, python-osx-64,
#        libcxx-osx-arm64, libcxx-osx-64, llvm, lint
set -euo pipefail
name=${1:?give the name of a toolchain}
folder=${XDG_CACHE_HOME:-$HOME/.cache}/gemmkit-toolchains/$name

# The sysroot is the glibc of manylinux_2_28.
case $name in
  gcc*) packages=("gxx_impl_linux-64=${name#gcc}" sysroot_linux-64=2.28) ;;
  clang*) packages=("clangxx=${name#clang}" gxx_impl_linux-64=12 sysroot_linux-64=2.28) ;;
  mingw) packages=(gxx_impl_win-64) ;;
  python-*) packages=(--platform "${name#python-}" python=3.11) ;;
  python*t) version=${name#python} && packages=("python-freethreading=${version%t}" pip) ;;
  python*) packages=("python=${name#python}" pip) ;;
  libcxx-*) packages=(--platform "${name#libcxx-}" libcxx=16) ;;
  llvm) packages=(lld=22 llvm-tools=22) ;;
  lint) packages=(actionlint shellcheck) ;;
  *) echo "There is no toolchain '$name'." >&2 && exit 2 ;;
esac

if [ ! -f "$folder/.complete" ]; then
  if ! command -v micromamba >/dev/null; then
    echo "Installing $name needs micromamba on the PATH. See Mamba's installation guide." >&2
    exit 1
  fi
  rm -rf "$folder"
  micromamba create --quiet --yes --no-pyc --prefix "$folder" --override-channels \
    --channel conda-forge "${packages[@]}" >&2
  touch "$folder/.complete"
fi
echo "$folder"
