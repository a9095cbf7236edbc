# The Python package, with pytest: one CTest test for each file.
if(NOT "${CMAKE_CURRENT_SOURCE_DIR}/" MATCHES "${ASKBUS_TEST_FILES}")
  return()
endif()

add_executable(python-peer peer.cpp)
target_link_libraries(python-peer PRIVATE askbus::askbus)
target_compile_options(python-peer PRIVATE -O0)

set(environment PYTHONPATH=${PROJECT_BINARY_DIR}/python ASKBUS_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
if(sanitized)
  # The interpreter is not built with one, so its runtime has to come first. These tests measure memory, or fork.
  list(FILTER files EXCLUDE REGEX "memory|processes|types")
  string(REGEX MATCH "-fsanitize=(.)" sanitizer "${CMAKE_CXX_FLAGS_RELEASE}")
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=lib${CMAKE_MATCH_1}san.so OUTPUT_VARIABLE runtime
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  # Python keeps much until it exits. test_memory.py looks for leaks.
  list(APPEND environment LD_PRELOAD=${runtime}:libstdc++.so.6 ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc)
endif()

foreach(file IN LISTS files)
  string(REGEX REPLACE "test_(.*)\\.py" "Python.\\1" name ${file})
  add_test(NAME ${name} COMMAND ${Python_EXECUTABLE} -B -m pytest --quiet --capture=sys ${CMAKE_CURRENT_SOURCE_DIR}/${file})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 900)
endforeach()
