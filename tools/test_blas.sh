#!/bin/bash
# Usage: test_blas.sh LIBRARY [blas] [lapack]
# Runs netlib's testers of BLAS, and LAPACK's own of linear equations and symmetric eigenproblems, with
# the library in front of the reference BLAS. Debian: libblas-test, libblas3, liblapack-test, liblapack3.
set -euo pipefail
library=$(realpath "${1:?give the path of libgemmkit.so}")
system=/usr/lib/$(uname -m)-linux-gnu
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
cd "$folder"

# The testers always exit with 0, and would also pass on the reference BLAS that they are linked to.
# run TESTER SYMBOL...: leaves its output in `log`, and fails unless it took these from the library.
run() {
  LD_LIBRARY_PATH=$system/blas:$system/lapack LD_PRELOAD=$library LD_DEBUG=bindings "$1" \
    >log 2>bindings.txt || echo "*** $1 failed" >>log
  find . -name '*.out' -exec sh -c 'cat "$0" >>log && rm "$0"' {} \;
  for symbol in "${@:2}"; do
    grep -q " to $library .*\`$symbol'" bindings.txt || { echo "$1 did not take $symbol from $library" && false; }
  done
}

# test_blas TESTER INPUT SIZES PREFIX SUFFIX VERDICTS_EACH ROUTINE...
test_blas() {
  local routines=("${@:7}") symbols
  symbols=("${routines[@]/#/$4}")
  awk -v sizes="$3" -v wanted="^($(IFS='|' && echo "${symbols[*]}"))\$" '
    /VALUES OF N/ { $0 = /NUMBER/ ? split(sizes, unused) : sizes }
    /PUT F FOR NO TEST/ && tolower($1) !~ wanted { sub(/ T /, " F ") } 1' "$system/blas/$2" |
    run "$system/blas/$1" "${symbols[@]/%/$5}"
  if [ "$(grep -c PASSED log)" != $(($6 * ${#routines[@]})) ] || grep -q '\*\*\*' log; then
    cat log && false
  fi
  echo "${symbols[*]}: netlib's tests pass, error exits included"
}

# test_lapack TESTER INPUT SYMBOL
test_lapack() {
  run "$system/lapack/$1" "$3" <"$system/lapack/$2"
  if ! grep -q 'passed the threshold' log || grep -iE 'fail|\*\*\*' log; then tail log && false; fi
  echo "$1 <$2: $(grep -c 'passed the threshold' log) groups of LAPACK's tests pass"
}

[ $# -gt 1 ] || set -- "$1" blas lapack
for type in s d c z; do
  level2=(gemv ger symv) level3=(gemm symm syrk syr2k trmm trsm)
  [[ $type == [sd] ]] || level2=(gemv geru gerc hemv) level3+=(hemm herk her2k)
  if [[ " ${*:2} " == *" blas "* ]]; then
    test_blas "xblat2$type" "${type}blat2.in" "0 1 3 9 34 65" "$type" _ 2 "${level2[@]}"
    test_blas "x${type}cblat2" "${type}in2" "0 1 3 9 34 65" "cblas_$type" "" 3 "${level2[@]}"
    test_blas "xblat3$type" "${type}blat3.in" "0 1 3 9 34 65" "$type" _ 2 "${level3[@]}"
    test_blas "x${type}cblat3" "${type}in3" "0 1 3 9 34 65" "cblas_$type" "" 3 "${level3[@]}"
  fi
  if [[ " ${*:2} " == *" lapack "* ]]; then
    test_lapack "xlintst$type" "${type}test.in" "${type}trsm_"
    test_lapack "xeigtst$type" sep.in "${type}gemv_"
  fi
done
