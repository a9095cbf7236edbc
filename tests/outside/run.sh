#!/usr/bin/env bash
# Installs the release build into a temporary prefix, then builds and runs programs against it from outside the tree.
set -euo pipefail
cd "$(dirname "$0")/../.."

work=$(mktemp -d)
broker=
trap '[[ -z $broker ]] || kill "$broker"; rm -rf "$work"' EXIT

cmake --install build/release --prefix "$work/prefix" >/dev/null
exec {log}< <(exec "$work/prefix/bin/askbus-broker" --listen 127.0.0.1:0 2>&1)
broker=$!
read -r -t 10 -u "$log" _ address

# The default port may belong to someone else's broker.
cp -r tests/outside "$work/source"
sed "s/127.0.0.1:7450/$address/" client/examples/hello.cpp >"$work/source/hello.cpp"
cmake -S "$work/source" -B "$work/build" -G Ninja -DCMAKE_PREFIX_PATH="$work/prefix" \
  -DCMAKE_CXX_FLAGS="-Wall -Wextra -Werror" >/dev/null
cmake --build "$work/build"

greeting=$("$work/build/hello")
[[ $greeting == "Hello, leo" ]] || { echo "hello printed: $greeting" >&2 && exit 1; }
"$work/build/with_testkit"
echo "The installed package works."
