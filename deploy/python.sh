#!/usr/bin/env bash
# Makes a virtual environment with the askbus package in it, or brings the package in one up to date.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)

usage="usage: deploy/python.sh DIR
Installs the packages that are missing, builds askbus for Python, and puts it into the virtual environment DIR.
The environment also sees the system's Python packages."
case ${1:-} in
  -h | --help) echo "$usage" && exit ;;
  "" | -*) echo "$usage" >&2 && exit 2 ;;
esac

"$root/deploy/install-deps.sh" build python
export CMAKE_GENERATOR=Ninja CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$root
[[ -e $1/pyvenv.cfg ]] || /usr/bin/python3 -m venv --system-site-packages "$1"
"$1/bin/python" -m pip install --no-build-isolation --no-index --no-deps --force-reinstall "$root" >&2
printf 'Run %q, or activate it with: . %q\n' "$1/bin/python" "$1/bin/activate"
