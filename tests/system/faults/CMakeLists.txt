get_target_property(built system_tests SOURCES)
if(NOT built MATCHES "system/faults/") # ASKBUS_TEST_FILES has left these tests out.
  return()
endif()

add_executable(fault-peer peer_main.cpp)
target_link_libraries(fault-peer PRIVATE askbus::askbus)
target_include_directories(fault-peer PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(fault-peer PRIVATE -O1)

target_sources(system_tests PRIVATE cluster.cpp)
add_dependencies(system_tests fault-peer)
