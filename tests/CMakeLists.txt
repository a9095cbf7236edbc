find_package(GTest REQUIRED)
include(GoogleTest)
set(ASKBUS_TEST_FILES . CACHE STRING "Build only the test files whose path matches, for a quick turn while working")
option(ASKBUS_SHARD_TESTS "Under a sanitizer, run many unit tests in each process")

string(REGEX MATCH -fsanitize sanitized "${CMAKE_CXX_FLAGS_RELEASE}")

# What every test binary shares, with the precompiled header.
add_library(askbus_test_support STATIC support/bottleneck.cpp support/process.cpp support/proxy.cpp support/relay.cpp)
target_include_directories(askbus_test_support PUBLIC . ${PROJECT_SOURCE_DIR}/common/src ${PROJECT_SOURCE_DIR}/client/src
                           ${PROJECT_SOURCE_DIR}/client/testkit/src ${PROJECT_SOURCE_DIR}/broker/src)
target_link_libraries(askbus_test_support PUBLIC askbus::testkit askbus::broker askbus::net GTest::gmock_main)
target_link_libraries(askbus_test_support PUBLIC askbus_views)
# Under a sanitizer, optimising the tests themselves would double the time to build them.
target_compile_options(askbus_test_support PUBLIC $<IF:$<BOOL:${sanitized}>,-O0,-O1>
                       $<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>)
target_precompile_headers(askbus_test_support PRIVATE <askbus/broker.hpp> <askbus/testkit.hpp> <gmock/gmock.h>
                          <filesystem> <future> <latch> <random> <thread>)
set_target_properties(askbus_test_support PROPERTIES
                      CXX_COMPILER_LAUNCHER "${CMAKE_CURRENT_SOURCE_DIR}/support/fresh-pch.sh;${CMAKE_CXX_COMPILER_LAUNCHER}")

# askbus_test(NAME SOURCE...) makes the binary NAME, and a CTest test for each of its tests.
function(askbus_test name)
  list(FILTER ARGN INCLUDE REGEX "${ASKBUS_TEST_FILES}")
  if(NOT ARGN)
    add_custom_target(${name})
    return()
  endif()
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE askbus_test_support)
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_compile_options(${name} PRIVATE -fPIC) # As the precompiled header was.
  target_precompile_headers(${name} REUSE_FROM askbus_test_support)
  # With a sanitizer, that binary takes several times longer to start than to run a test.
  if(ASKBUS_SHARD_TESTS AND sanitized AND name STREQUAL unit_tests)
    foreach(shard RANGE 15)
      add_test(NAME Unit.Shard${shard} COMMAND ${name} --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
      set_tests_properties(Unit.Shard${shard} PROPERTIES TIMEOUT 900
                           ENVIRONMENT "GTEST_TOTAL_SHARDS=16;GTEST_SHARD_INDEX=${shard}")
    endforeach()
    return()
  endif()
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                       WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} PROPERTIES TIMEOUT 900)
endfunction()

add_subdirectory(unit)
add_subdirectory(interop)
add_subdirectory(compile)
# It has one thread.
if(NOT CMAKE_CXX_FLAGS_RELEASE MATCHES -fsanitize=thread)
  add_subdirectory(simulation)
endif()
add_subdirectory(fuzz)
add_subdirectory(system)
add_subdirectory(cluster)
add_subdirectory(python)
add_subdirectory(web)
add_subdirectory(deploy)
add_subdirectory(bench)

# Never built: it only puts the file in the compilation database, for clang-tidy.
if(ASKBUS_OPENTELEMETRY_HEADERS)
  add_library(traced_lint OBJECT EXCLUDE_FROM_ALL outside/opentelemetry/traced.cpp)
  target_include_directories(traced_lint SYSTEM PRIVATE ${ASKBUS_OPENTELEMETRY_HEADERS})
  target_link_libraries(traced_lint PRIVATE askbus::askbus)
endif()

# Sanitizers add nothing to what these show.
if(NOT sanitized)
    add_subdirectory(docs)
  add_subdirectory(protocol)
endif()
