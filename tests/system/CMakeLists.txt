file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp)
askbus_test(system_tests ${sources})
add_dependencies(system_tests askbus-cli wordcount-master wordcount-worker example-graceful-stop example-login
                 example-phone example-supervision model-client model-gateway model-worker)
add_dependencies(system_tests askbus-broker)
add_subdirectory(faults)
