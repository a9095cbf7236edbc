#!/usr/bin/env bash
# Builds askbus with the compiler and libraries of conda.yaml, and runs the quickstart, the broker's pages, a user's
# project and one with OpenTelemetry on that build. It needs micromamba and curl. conda.sh [CMAKE OPTION...]
set -euo pipefail
cd "$(dirname "$0")/../.."

# At a fixed path, or ccache would miss.
tools=$PWD/build/conda/env
build=$PWD/build/conda/askbus
micromamba create --yes --quiet --prefix "$tools" --override-channels --channel conda-forge --file tests/outside/conda.yaml
export PATH=$tools/bin:$PATH CXX=$tools/bin/g++ CMAKE_PREFIX_PATH=$tools
export CMAKE_GENERATOR=Ninja CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$PWD CCACHE_COMPILERCHECK='%compiler% -v'
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
# A package that conda.yaml lacks must not be taken from the system.
options=(--fresh --log-level=WARNING -DCMAKE_COMPILE_WARNING_AS_ERROR=ON '-DCMAKE_IGNORE_PREFIX_PATH=/;/usr;/usr/local')

work=$(mktemp -d)
broker=
trap '[[ -z $broker ]] || kill "$broker"; rm -rf "$work"' EXIT

# expect PATTERN COMMAND...: it must succeed in time, and print a line that matches.
expect() {
  timeout 120 "${@:2}" >"$work/output" && grep -q "$1" "$work/output" && return
  cat "$work/output" >&2
  echo "conda: this failed, or did not print \"$1\": ${*:2}" >&2
  exit 1
}

# Unoptimised, which saves a third of the CPU time.
cmake -S . -B "$build" "${options[@]}" -DCMAKE_BUILD_TYPE=None "$@"
cmake --build "$build"
cmake --install "$build" --prefix "$work/prefix" >/dev/null
ASKBUS_BIN=$build/bin expect ' wordcount\.' deploy/quickstart.sh

exec {log}< <(exec "$work/prefix/bin/askbus-broker" --listen 127.0.0.1:0 --http 127.0.0.1:0 2>&1)
broker=$!
read -r -u "$log" word address
[[ $word == ready ]] || { echo "conda: the broker said: $word $address" >&2 && exit 1; }
read -r -u "$log" _ http
expect '^ok$' curl --fail --silent --noproxy '*' "http://$http/healthz"
expect '^askbus_links 0$' curl --fail --silent --noproxy '*' "http://$http/metrics"

cp -r tests/outside "$work/source"
sed "s/127.0.0.1:7450/$address/" client/examples/hello.cpp >"$work/source/hello.cpp"
cmake -S "$work/source/find_package" -B "$work/build" "${options[@]}" -DCMAKE_CXX_FLAGS='-Wall -Wextra' \
  -DCMAKE_PREFIX_PATH="$work/prefix"
cmake --build "$work/build"
expect '^Hello, leo$' "$work/build/hello"
timeout 120 "$work/build/with_testkit"

cmake -S "$work/source/opentelemetry" -B "$work/traced" "${options[@]}" -DCMAKE_CXX_FLAGS='-Wall -Wextra' \
  -DCMAKE_PREFIX_PATH="$work/prefix"
cmake --build "$work/traced"
ASKBUS_BROKER=$address expect 'are whole' python3 tests/outside/opentelemetry/check.py "$work/traced/traced"
echo "conda works, with g++ $(g++ -dumpfullversion) ($SECONDS s)"
