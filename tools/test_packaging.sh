#!/bin/bash
# Usage: test_packaging.sh [PYTHON]
# Installs the committed tree from an sdist and from a git URL, and runs the commands of each.
source "$(dirname "$0")/common.sh"
python=${1:-python3}
use_tools build
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
git clone -q . "$folder/source"
python -m build --sdist --outdir "$folder" "$folder/source" >/dev/null

# pip builds in TMPDIR.
export TMPDIR=$folder CCACHE_BASEDIR=$folder SKBUILD_BUILD_DIR=build/wheel PIP_NO_CACHE_DIR=1
tools/try_package.sh "$python" "$folder"/*.tar.gz
tools/try_package.sh "$python" "git+file://$folder/source"
