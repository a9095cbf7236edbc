file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp)
askbus_test(unit_tests ${sources})
