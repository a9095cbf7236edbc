#!/usr/bin/env bash
# Builds `askbus bench` and the same work on bare libzmq and NATS, and runs them side by side. --help has the options.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)

"$root/deploy/install-deps.sh" build test bench
cmake -S "$root" --preset release --log-level=WARNING -DASKBUS_BUILD_TESTS=ON >/dev/null
cmake --build "$root/build/release" --parallel "$(nproc)" \
  --target askbus-broker askbus-cli askbus-libzmq-bench askbus-nats-c-bench askbus-nats-socket-bench >&2
# From the sources that Debian's packages hold, so nothing is downloaded.
GO111MODULE=off GOPATH=/usr/share/gocode CGO_ENABLED=0 \
  go build -o "$root/build/release/bin/askbus-nats-go-bench" "$root/tests/bench/nats_go_bench.go"
PATH=$root/build/release/bin:$root/build/tools:$PATH exec python3 -B "$root/tests/bench/compare.py" "$@"
