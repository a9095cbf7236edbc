# One program, on whichever version of askbus is in ASKBUS_SOURCE.
cmake_minimum_required(VERSION 3.25)
project(compatibility LANGUAGES CXX)

set(ASKBUS_BUILD_PROGRAMS ON CACHE BOOL "")
add_subdirectory(${ASKBUS_SOURCE} askbus EXCLUDE_FROM_ALL)

add_executable(peer peer.cpp)
target_link_libraries(peer PRIVATE askbus::askbus)
set_target_properties(peer askbus-broker askbus-cli PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
