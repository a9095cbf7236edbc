#!/usr/bin/env bash
# A compiler launcher that removes a precompiled header before it is made again. While the old one is there, ccache 4.7
# takes it for an input in place of the headers, and hands back whatever was last made after it, from other sources.
for argument in "$@"; do
  if [[ $argument == *.gch ]]; then rm -f "$argument"; fi
done
exec "$@"
