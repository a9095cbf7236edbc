#!/usr/bin/env bash
# Builds and runs programs from outside the tree, in each way that a user can get askbus. Nothing is installed into the
# system. The release preset must have been built.
set -euo pipefail
cd "$(dirname "$0")/../.."
root=$PWD

ways=(deb tarball fetch_content shared)
for way; do
  [[ " ${ways[*]} " == *" $way "* ]] || { echo "usage: tests/outside/run.sh [WAY...], of: ${ways[*]}" >&2 && exit 2; }
done
(($#)) || set -- "${ways[@]}"
deploy/install-deps.sh build package test

work=$(mktemp -d)
broker=
trap '[[ -z $broker ]] || kill "$broker"; rm -rf "$work"' EXIT
export CMAKE_GENERATOR=Ninja CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$work
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
warnings=(-Wall -Wextra -Werror)

fail() { echo "$way: $*" >&2 && exit 1; }

# Shows a command's output only if it fails.
quietly() { "$@" >"$work/output" 2>&1 || { cat "$work/output" >&2 && fail "this failed: $*"; }; }

# expect WHAT EXPECTED FOUND
expect() { [[ $3 == "$2" ]] || fail "$1: expected \"$2\", found \"$3\""; }

# start_broker PROGRAM: and writes the user's sources, with its address. The default port may be someone else's.
start_broker() {
  local log word address
  exec {log}< <(exec "$1" --listen 127.0.0.1:0 2>&1)
  broker=$!
  read -r -u "$log" word address
  [[ $word == ready ]] || fail "the broker said: $word $address"
  cp -r "$root/tests/outside" source
  sed "s/127.0.0.1:7450/$address/" "$root/client/examples/hello.cpp" >source/hello.cpp
}

# build_with_cmake PROJECT OPTION...
build_with_cmake() {
  quietly cmake -S "source/$1" -B build -DCMAKE_CXX_FLAGS="${warnings[*]}" "${@:2}"
  quietly cmake --build build
  expect "hello's output" "Hello, leo" "$(build/hello)"
}

# build_with_pkg_config COMPILER PREFIX
build_with_pkg_config() {
  local -x PKG_CONFIG_PATH
  local flags program
  PKG_CONFIG_PATH=$(dirname "$(find "$2" -name askbus.pc)")
  local -A packages=([hello]=askbus [with_testkit]="askbus-testkit askbus-broker")
  for program in "${!packages[@]}"; do
    read -ra flags <<<"$(pkg-config --cflags --libs "${packages[$program]}")"
    quietly "$1" -std=c++20 "${warnings[@]}" "source/$program.cpp" -o "$program" "${flags[@]}" \
      -Wl,-rpath,"$(pkg-config --variable=libdir askbus)"
  done
  expect "hello's output" "Hello, leo" "$(./hello)"
  quietly ./with_testkit
}

# load_a_plugin PREFIX: one that hides its symbols, and so has descriptions of types of its own.
load_a_plugin() {
  local -x PKG_CONFIG_PATH=$1/lib/pkgconfig
  local headers libraries
  read -ra headers <<<"$(pkg-config --cflags askbus)"
  read -ra libraries <<<"$(pkg-config --libs askbus)"
  local compile=(g++ -std=c++20 "${warnings[@]}" "${headers[@]}")
  quietly "${compile[@]}" -shared -fPIC -fvisibility=hidden source/plugin/plugin.cpp -o plugin.so
  quietly "${compile[@]}" -rdynamic source/plugin/host.cpp -o host "${libraries[@]}"
  expect "the host's output" "ticket 8 for ada, and a namesake is unhandled" "$(./host ./plugin.so)"
}

# The .deb, with find_package.
deb() {
  quietly cpack --config "$root/build/release/CPackConfig.cmake" -G DEB -B .
  local package=("$PWD"/askbus_*.deb) depends each
  dpkg-deb --extract "${package[0]}" root
  dpkg-deb --control "${package[0]}" control

  quietly apt-get install --simulate "${package[0]}"
  depends=" $(dpkg-deb --field "${package[0]}" Depends)"
  for each in libzmq5 libzmq3-dev libsodium-dev libmsgpack-cxx-dev libspdlog-dev pkg-config; do
    [[ $depends == *" $each"* ]] || fail "$each is not in Depends:$depends"
  done
  expect "the conffiles" "$(cd root && find etc -type f -printf '/%p\n')" "$(<control/conffiles)"
  expect "what could start a service" "" "$(find control root -name '*inst' -o -name '*.wants')"
  quietly cmp root/usr/lib/systemd/system/askbus-broker.service "$root/deploy/systemd/askbus-broker.service"
  quietly root/usr/bin/askbus keygen broker
  quietly root/usr/bin/askbus keygen root/etc/askbus/app
  quietly root/usr/bin/askbus-broker --config root/etc/askbus/broker.toml --key broker.key --check

  start_broker root/usr/bin/askbus-broker
  build_with_cmake find_package -DCMAKE_PREFIX_PATH="$PWD/root/usr"
  quietly grep "^askbus_DIR:PATH=$PWD/root/" build/CMakeCache.txt
  quietly build/with_testkit
}

# The tarball's static libraries, with pkg-config.
tarball() {
  quietly cpack --config "$root/build/release/CPackConfig.cmake" -G TGZ -B .
  mkdir prefix
  tar -xf askbus-*.tar.gz -C prefix --strip-components=1
  expect "the tarball's folders" "bin include lib share" "$(cd prefix && echo *)"
  start_broker prefix/bin/askbus-broker
  build_with_pkg_config g++ "$PWD/prefix"
  build_with_pkg_config clang++-19 "$PWD/prefix"
  load_a_plugin "$PWD/prefix"
}

# The last commit, with FetchContent.
fetch_content() {
  start_broker "$root/build/release/bin/askbus-broker"
  build_with_cmake fetch_content -DASKBUS_URL="file://$root" -DASKBUS_COMMIT="$(git -C "$root" rev-parse HEAD)"
  expect "programs that were built" "" "$(find build/_deps/askbus-build -type f -executable)"
  expect "libraries built for nothing" "" "$(find build -name 'libaskbus_testkit*' -o -name 'libaskbus_broker*')"
  expect "needless packages that were looked for" "" \
    "$(grep -iE '^[^/#]*(CLI11|toml|GTest|nlohmann|microhttpd|prometheus)[^=]*=' build/CMakeCache.txt)"
  quietly grep -x CMAKE_BUILD_TYPE:STRING= build/CMakeCache.txt
  quietly cmake --install build --prefix prefix
  expect "what the user's project installs" prefix/bin/hello "$(find prefix -type f)"
}

# Shared libraries and the programs from clang 19, moved after they were installed, with pkg-config.
shared() {
  local build=$root/build/shared
  quietly cmake -S "$root" -B "$build" -DCMAKE_CXX_COMPILER=clang++-19 -DBUILD_SHARED_LIBS=ON \
    -DCMAKE_BUILD_TYPE=None -DASKBUS_BUILD_EXAMPLES=OFF -DCMAKE_COMPILE_WARNING_AS_ERROR=ON \
    -DCMAKE_SHARED_LINKER_FLAGS=-Wl,--no-undefined
  CCACHE_BASEDIR=$root quietly cmake --build "$build"
  quietly cmake --install "$build" --prefix installed
  mv installed prefix
  quietly prefix/bin/askbus --version
  start_broker prefix/bin/askbus-broker
  build_with_pkg_config clang++-19 "$PWD/prefix"
  [[ $(ldd hello) == *"libaskbus.so."*" => $PWD/prefix/"* ]] || fail "hello does not load the shared library"
}

for way; do
  SECONDS=0
  mkdir "$work/$way"
  cd "$work/$way"
  "$way"
  kill "$broker"
  broker=
  echo "$way works ($SECONDS s)"
done
