file(GLOB sources CONFIGURE_DEPENDS *.cpp)
askbus_test(simulation_tests ${sources})
set_target_properties(simulation_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
