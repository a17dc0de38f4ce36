#!/bin/bash
# Usage: build_manylinux.sh [PYTHON_VERSION [PIP_ARGUMENT...]]
# Builds a manylinux_2_28 wheel into wheelhouse/, for Python 3.10 to 3.14 or 3.14t (default: 3.14),
# and runs it outside the checkout, beside whatever else is named. It needs micromamba, not Docker.
source "$(dirname "$0")/common.sh"
version=${1:-3.14}
name=manylinux-$version
python=$(tools/install_toolchain.sh "python$version")/bin/python

use_tools auditwheel patchelf
use_compiler gcc14 # As in the manylinux_2_28 image.
build_wheel "$name" "$python"
auditwheel repair --plat manylinux_2_28_x86_64 --only-plat --wheel-dir "build/$name/repaired" \
  "build/$name"/dist/*.whl 2>&1 | tail -n 3
tools/try_package.sh "$python" "$PWD/build/$name"/repaired/*.whl "${@:2}"
mkdir -p wheelhouse
cp -v "build/$name"/repaired/*.whl wheelhouse
