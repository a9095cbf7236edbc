# Current compilers and libraries, for conda.sh. The versions are those that docs/installing.md names.
channels:
  - conda-forge
dependencies:
  - gxx=15
  - cmake=4
  - ninja
  - ccache
  - pkg-config
  - zeromq=4.3.5
  - cppzmq=4
  - libsodium=1.0
  - msgpack-cxx=7
  - spdlog=1.17
  - cli11=2
  - tomlplusplus=3
  - nlohmann_json=3
  - libmicrohttpd=1
  - prometheus-cpp=1
  - libsqlite=3
  - libcurl=8
  - libopentelemetry-cpp=1
