include(${CMAKE_CURRENT_LIST_DIR}/dependencies.cmake)
# Only a program that links askbus::cluster misses these.
find_package(SQLite3 QUIET)
find_package(CURL QUIET)
include(${CMAKE_CURRENT_LIST_DIR}/targets.cmake)
