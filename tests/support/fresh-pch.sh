#!/usr/bin/env bash
# A compiler launcher that removes a precompiled header before it is made again. While the old one is there, ccache 4.7
# takes it for an input in place of the headers, and hands back whatever was last made after it, from other sources.
for argument in "$@"; do
  [[ $argument == *.gch ]] || continue
  rm -f "$argument"
  # Or one whose sources differ only in a comment would do, and `#pragma once` would not know them in it.
  export CCACHE_DEPEND=1
done
exec "$@"
