#!/bin/bash
# Usage: test_blas.sh LIBRARY
# Runs the gemm part of netlib's level-3 testers (Debian: libblas-test, libblas3) on the library.
set -euo pipefail
library=$(realpath "${1:?give the path of libgemmkit.so}")
testers=/usr/lib/$(uname -m)-linux-gnu/blas
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
cd "$folder"

# The testers always exit with 0, and would also pass on the reference BLAS that they are linked to.
run_tester() {
  local symbol=$1 tester=$2 input=$3 verdicts=$4
  awk '/VALUES OF N/ && !/NUMBER/ { $0 = "0 1 3 9 34 65" }
       /PUT F FOR NO TEST/ && tolower($1) !~ /gemm$/ { sub(/ T /, " F ") } 1' "$testers/$input" |
    LD_LIBRARY_PATH=$testers LD_PRELOAD=$library LD_DEBUG=bindings "$testers/$tester" \
      >"$tester.log" 2>bindings.log || echo "*** $tester failed" >>"$tester.log"
  find . -name '*.out' -exec mv {} "$tester.log" \;
  if ! grep -q "$tester .* to $library .*[^_]$symbol'" bindings.log; then
    echo "$tester did not take $symbol from $library"
    exit 1
  fi
  if [ "$(grep -c PASSED "$tester.log")" != "$verdicts" ] || grep -q '\*\*\*' "$tester.log"; then
    cat "$tester.log"
    exit 1
  fi
  echo "$symbol passes netlib's tests, error exits included"
}

for type in s d c z; do
  run_tester "${type}gemm_" "xblat3$type" "${type}blat3.in" 2
  run_tester "cblas_${type}gemm" "x${type}cblat3" "${type}in3" 3
done
