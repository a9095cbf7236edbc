#!/usr/bin/env bash
# Installs what is missing, builds, and runs the tests.
set -euo pipefail
cd "$(dirname "$0")/.."

usage="usage: tests/run.sh [--full] [--preset release|asan|tsan] [CTEST OPTION...]
  --full  runs the long forms too: soaks and long fuzzing"
preset=release
while (($#)); do
  case $1 in
    --full) export ASKBUS_FULL=1 ;;
    --preset) preset=${2:?$usage} && shift ;;
    -h | --help) echo "$usage" && exit ;;
    *) break ;;
  esac
  shift
done

deploy/install-deps.sh build python test
cmake --preset "$preset" --log-level=WARNING -DASKBUS_BUILD_TESTS=ON \
  -DCMAKE_COMPILE_WARNING_AS_ERROR="${CI:-OFF}" -DASKBUS_SHARD_TESTS="${CI:-OFF}" >/dev/null
cmake --build --preset "$preset" --parallel "$(nproc)"

export TSAN_OPTIONS="suppressions='$PWD/tests/support/tsan.supp' ${TSAN_OPTIONS:-}"
jobs=$(nproc)
if [[ -v ASKBUS_FULL ]]; then
  # Long forms measure, so they run one at a time, and what they found is shown whether or not they pass.
  jobs=1
  trap 'sed -n "s/^figure: //p" "build/$preset/Testing/Temporary/LastTest.log"' EXIT
fi
ctest --test-dir "build/$preset" --parallel "$jobs" --output-on-failure --no-tests=error "$@"
