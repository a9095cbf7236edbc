#!/usr/bin/env bash
# Builds the last release ("old") and the working tree ("new"), and runs every mix of their brokers, callers and
# servers, with the old tap on the new broker.
set -euo pipefail
cd "$(dirname "$0")/../.."

release=d2639de485decbd95a57d6d11d31451ca4669a53
build=$PWD/build/compatibility # At a fixed path, or ccache would miss.

fail() { echo "compatibility: $*" >&2 && exit 1; }

git cat-file -e "$release^{commit}" 2>/dev/null ||
  fail "the released commit ${release::7} is not in this clone. If the clone is shallow, run: git fetch --unshallow"
deploy/install-deps.sh build test

work=$(mktemp -d)
# shellcheck disable=SC2046 # One word for each process.
trap 'kill $(jobs -p) 2>/dev/null || true; wait; rm -rf "$work"' EXIT
export CMAKE_GENERATOR=Ninja CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$PWD
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

# compile VERSION SOURCE TARGET...: unoptimised, which is quicker to build.
compile() {
  {
    cmake -S tests/outside/compatibility -B "$build/$1" -DASKBUS_SOURCE="$2" -DCMAKE_BUILD_TYPE=None &&
      cmake --build "$build/$1" --target "${@:3}"
  } >"$work/output" 2>&1 || { cat "$work/output" >&2 && fail "the $1 version did not build"; }
}

declare -A ids

# start NAME COMMAND...: in the background, with all that it prints in NAME's log.
start() {
  : >"$work/$1.log"
  timeout 240 "${@:2}" <"$work/input" {input}>&- >>"$work/$1.log" 2>&1 &
  ids[$1]=$!
}

# blame NAME TEXT: with the logs of both ends, if it is one of a pair.
blame() {
  tail --verbose --lines=20 "$work/${1%.*}".*log | cut -c -300 >&2
  fail "$*"
}

# await NAME PATTERN: prints the first line of its log that matches, once there is one.
await() {
  until grep -m 1 "$2" "$work/$1.log"; do
    kill -0 "${ids[$1]}" 2>/dev/null || grep -q "$2" "$work/$1.log" || blame "$1" "ended without printing \"$2\""
    sleep 0.05
  done
}

address_of() { await "$1" '^ready ' | cut -d ' ' -f 2; }
finish() { wait "${ids[$1]}" || blame "$1" "ended with status $?"; }
stop() { kill "${ids[$1]}" && finish "$1"; }

pairs=()

# start_pairs ROUTE BROKER LISTEN: each mix of caller and server. One pair works at a time, and they idle together.
start_pairs() {
  local caller server pair address
  for caller in old new; do
    for server in old new; do
      pair=$caller-calls-$server-$1
      mkdir "$work/$pair"
      start "$pair.server" "$build/$server/bin/peer" serve "$pair" "$work/$pair" "$2" "$3"
      address=$(address_of "$pair.server")
      start "$pair.caller" "$build/$caller/bin/peer" call "$pair" "$work/$pair" "$2" "$address"
      await "$pair.caller" '^idle$' >/dev/null
      pairs+=("$pair")
    done
  done
}

# A tap that is behind misses frames, so it has read past all the large messages only once it shows a later one.
ask_until_tapped() {
  until grep -q " reply  *$1/user/server .* \"tapped\"" "$work/old-tap.log"; do
    kill -0 "${ids["old-tap"]}" 2>/dev/null || blame old-tap "ended without showing a reply of $1"
    "$build/old/bin/askbus" ask --broker "${brokers[new]}" "askbus://$1/user/server" \
      compatibility.Echo '{"text":"tapped"}' >/dev/null
  done
}

mkdir -p "$build/$release"
git archive "$release" | tar -x -C "$build/$release"
compile old "$build/$release" peer askbus-broker askbus-cli
compile new "$PWD" peer askbus-broker
built=$SECONDS

# The servers read this, and so end when it is closed.
mkfifo "$work/input"
exec {input}<>"$work/input"

declare -A brokers
for version in old new; do
  start "$version-broker" "$build/$version/bin/askbus-broker" --listen 127.0.0.1:0
  brokers[$version]=$(address_of "$version-broker")
done
start old-tap "$build/old/bin/askbus" tap "${brokers[new]}"
address_of old-tap >/dev/null

start_pairs direct "" 127.0.0.1:0
for version in old new; do
  start_pairs "through-$version" "${brokers[$version]}" ""
  start_pairs "direct-beside-$version" "${brokers[$version]}" 127.0.0.1:0 # The broker only introduces the groups.
done

for pair in "${pairs[@]}"; do finish "$pair.caller"; done
for pair in "${pairs[@]}"; do
  [[ $pair != *-through-new ]] || ask_until_tapped "$pair"
done
stop old-tap
! grep '^askbus: ' "$work/old-tap.log" | grep -v '^askbus: missed ' >&2 || fail "the old tap complained"

exec {input}>&-
for pair in "${pairs[@]}"; do finish "$pair.server"; done
for version in old new; do stop "$version-broker"; done
echo "${#pairs[@]} mixes with ${release::7} work ($built s to build, $((SECONDS - built)) s to run)"
