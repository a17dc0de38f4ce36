#!/bin/bash
# Usage: try_package.sh PYTHON PIP_ARGUMENT...
# Installs gemmkit with its required dependencies only, in a new environment outside the checkout,
# and runs each of its commands there. Give paths in full.
set -euo pipefail
python=${1:?give a Python and what to install}
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
unset PYTHONPATH PYTHONDONTWRITEBYTECODE

"$python" -m venv venv
PATH=$folder/venv/bin:$PATH
pip install --quiet --disable-pip-version-check "${@:2}"
python - <<'END'
import platform
import time

import numpy

start = time.perf_counter()
import gemmkit

milliseconds = 1000 * (time.perf_counter() - start)
print(f"Python {platform.python_version()}, NumPy {numpy.__version__}, import {milliseconds:.1f} ms")
END
python -m gemmkit >/dev/null
echo 'import numpy; assert numpy.ones(3) @ numpy.ones(3) == 3' >job.py
python -m gemmkit run --report job.py 2>&1 | grep '1 product '
gemmkit-tune --time-budget 5 --out profile.env >/dev/null
gemmkit-tune-report --shapes 6 --repeats 2 --out report >/dev/null
test -s profile.env -a -s report/report.md
# A row that counts kernels shows that the templates are installed, compile and load.
printf 'm,n,k\n5,7,9\n' >shapes.csv
gemmkit-shapes generate shapes.csv --out shapes.table | grep -E '1/1 +[1-9].*x  5x7x9'
