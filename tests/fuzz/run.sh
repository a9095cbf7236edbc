#!/usr/bin/env bash
# Runs a fuzz target: briefly and with a fixed seed, or with ASKBUS_FULL for ten minutes with a new one.
# An input that fails is saved in the current directory, and `TARGET FILE` replays it.
set -euo pipefail
if [[ -v ASKBUS_FULL ]]; then
  length=(-max_total_time=600)
else
  length=(-seed=1 -runs=100000 -max_total_time=4)
fi
# A small cap on allocations, so that one made from a length that the input only claims is a failure.
exec "$1" "${length[@]}" -max_len=512 -len_control=0 -malloc_limit_mb=32 -verbosity=0 -print_funcs=0 -print_final_stats=1
