if(NOT "${CMAKE_CURRENT_SOURCE_DIR}/" MATCHES "${ASKBUS_TEST_FILES}")
  return()
endif()

add_executable(entity-host host_main.cpp)
target_link_libraries(entity-host PRIVATE askbus::cluster)
target_compile_options(entity-host PRIVATE -O0)

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
askbus_test(cluster_tests ${sources})
target_include_directories(cluster_tests PRIVATE ${PROJECT_SOURCE_DIR}/client/cluster/src)
target_compile_definitions(cluster_tests PRIVATE ETCD="${PROJECT_SOURCE_DIR}/build/tools/etcd")
target_link_libraries(cluster_tests PRIVATE askbus::cluster)
add_dependencies(cluster_tests entity-host example-wallets askbus-broker askbus-cli)
