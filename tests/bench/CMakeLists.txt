# Benchmarks are built with the tests and run by hand. Under a sanitizer they would measure nothing of use.
if(sanitized)
  return()
endif()
foreach(name files keys services)
  add_executable(askbus-${name}-bench ${name}_bench.cpp)
  target_include_directories(askbus-${name}-bench PRIVATE .. ${PROJECT_SOURCE_DIR}/common/src)
  target_link_libraries(askbus-${name}-bench PRIVATE askbus::askbus askbus::broker)
endforeach()
