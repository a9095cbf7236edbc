# What the libraries need. The installed package includes this file too.
find_package(Threads REQUIRED)
find_package(spdlog REQUIRED)
find_package(PkgConfig REQUIRED)
# From its cache CMake gives libzmq's -isystem in another form, and a second configure would rebuild everything.
unset(askbus_zmq_FOUND CACHE)
pkg_check_modules(askbus_zmq REQUIRED QUIET IMPORTED_TARGET libzmq)
pkg_check_modules(askbus_sodium REQUIRED QUIET IMPORTED_TARGET libsodium)

# msgpack-cxx has changed the name of its CMake package twice, so this looks for its header.
find_path(ASKBUS_MSGPACK_INCLUDE_DIR msgpack.hpp REQUIRED)
if(NOT TARGET askbus_msgpack)
  add_library(askbus_msgpack INTERFACE IMPORTED)
  target_include_directories(askbus_msgpack INTERFACE ${ASKBUS_MSGPACK_INCLUDE_DIR})
  target_compile_definitions(askbus_msgpack INTERFACE MSGPACK_NO_BOOST)
endif()
