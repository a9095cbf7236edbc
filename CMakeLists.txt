cmake_minimum_required(VERSION 3.25)
project(askbus VERSION 0.1.0 DESCRIPTION "An actor and RPC message bus for C++20" LANGUAGES CXX)

option(ASKBUS_BUILD_PROGRAMS "Build askbus-broker and askbus" ${PROJECT_IS_TOP_LEVEL})
option(ASKBUS_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(ASKBUS_BUILD_TESTS "Build the tests, which need the programs, the examples and Python" OFF)
option(ASKBUS_BUILD_PYTHON "Build the Python package, into python/ in the build tree" OFF)
option(ASKBUS_INSTALL "Install the libraries, and build them even if nothing links them" ${PROJECT_IS_TOP_LEVEL})
option(ASKBUS_UNITY_BUILD "Compile the library in a few large files, which is faster from cold" ON)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(GNUInstallDirs)
include(deploy/cmake/dependencies.cmake)
include(deploy/cmake/targets.cmake)

if(ASKBUS_BUILD_TESTS)
  set(ASKBUS_BUILD_PYTHON ON)
  # The distribution's Python comes first, since that is the one that has its packages.
  find_program(Python_EXECUTABLE python3 HINTS /usr/bin REQUIRED)
endif()

add_subdirectory(common)
add_subdirectory(broker)
add_subdirectory(client)
if(ASKBUS_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(ASKBUS_INSTALL)
  include(deploy/cmake/install.cmake)
  if(PROJECT_IS_TOP_LEVEL AND ASKBUS_BUILD_PROGRAMS)
    include(deploy/cmake/cpack.cmake)
  endif()
endif()
