file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp)
askbus_test(system_tests ${sources})
add_dependencies(system_tests askbus-cli wordcount-master wordcount-worker example-graceful-stop example-login
                 example-phone example-supervision model-client model-gateway model-worker)
add_dependencies(system_tests askbus-broker)
if(NOT sanitized)
  add_dependencies(system_tests askbus_python)
  set_source_files_properties(model_test.cpp PROPERTIES COMPILE_DEFINITIONS
                              "PYTHON=\"${Python_EXECUTABLE}\";PYTHONPATH=\"${PROJECT_BINARY_DIR}/python\"")
endif()
add_subdirectory(faults)
