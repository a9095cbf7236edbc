#!/usr/bin/env bash
# Installs the packages of packages.txt that are missing: install-deps.sh [build] [python] [package] [test] [lint] [bench]
set -euo pipefail

purposes=" ${*:-build} "
tools=$(dirname "$0")/../build/tools
missing=()
declare -A unpack=()
while read -r purpose package program; do
  [[ $purposes == *" $purpose "* ]] || continue
  if [[ -n $program ]]; then
    [[ -x $tools/${program##*/} ]] || unpack[$package]=$program
    continue
  fi
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done <"$(dirname "$0")/packages.txt"
((${#missing[@]} + ${#unpack[@]})) || exit 0

if ! command -v apt-get >/dev/null; then
  echo "This is not Debian, so nothing is installed. askbus needs your system's forms of: ${missing[*]} ${unpack[*]}" >&2
  exit 0
fi
echo "Getting with apt-get: ${missing[*]} ${!unpack[*]}" >&2
as_root=()
((EUID == 0)) || as_root=(sudo)
"${as_root[@]}" apt-get update -qq >&2
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
for package in "${!unpack[@]}"; do
  env -C "$work" apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$package" >&2
  dpkg-deb -x "$work/$package"_*.deb "$work/$package"
  install -D -t "$tools" "$work/$package/${unpack[$package]}"
done
