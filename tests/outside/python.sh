#!/usr/bin/env bash
# Installs the Python package in each way that a user can, and uses it outside the checkout. The release preset must have
# been built.
set -euo pipefail
cd "$(dirname "$0")/../.."
root=$PWD

work=$(mktemp -d)
broker=
trap '[[ -z $broker ]] || kill "$broker"; rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH

exec {log}< <(exec "$root/build/release/bin/askbus-broker" --listen 127.0.0.1:0 2>&1)
broker=$!
read -r -u "$log" _ ASKBUS_BROKER
export ASKBUS_BROKER

quietly() { "$@" >output 2>&1 || { cat output >&2 && echo "this failed: $*" >&2 && exit 1; }; }

# use DIR: the package in that virtual environment, and no other.
use() {
  "$1/bin/python" - <<'PYTHON'
import importlib.metadata, pathlib, sys
import askbus

class Echo(askbus.RpcEndpoint):
    @askbus.handler
    async def echo(self, text: str) -> str:
        return text

package = pathlib.Path(askbus.__file__).parent
assert package.is_relative_to(sys.prefix) and (package / "py.typed").exists() and (package / "_native.pyi").exists()
assert askbus.__version__ == importlib.metadata.version("askbus")
with askbus.sync.RpcEnv.from_environment() as server, askbus.sync.RpcEnv.from_environment() as client:
    assert client.select(server.setup_endpoint(Echo, "echo").uri).ask("hi") == "hi"
PYTHON
  echo "$1 works ($SECONDS s)"
  SECONDS=0
}

quietly "$root/deploy/python.sh" "by script"
use "by script"

export CMAKE_GENERATOR=Ninja CMAKE_CXX_COMPILER_LAUNCHER=ccache
CCACHE_BASEDIR=$root quietly /usr/bin/python3 -m pip wheel --no-build-isolation --no-index --no-deps "$root"
/usr/bin/python3 -m venv by-wheel
quietly by-wheel/bin/pip install --no-index askbus-*.whl
use by-wheel

/usr/bin/python3 -m venv --system-site-packages by-git
TMPDIR=$work CCACHE_BASEDIR=$work quietly by-git/bin/pip install --no-build-isolation --no-index \
  "git+file://$root@$(git -C "$root" rev-parse HEAD)"
use by-git
