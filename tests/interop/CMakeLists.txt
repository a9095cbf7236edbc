# With the real protobuf and the real Asio, which the library itself does without.
find_package(Protobuf REQUIRED)
find_path(ASKBUS_ASIO_INCLUDE_DIR asio.hpp REQUIRED)

# When CMake runs, so that the linter finds the header.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS shop.proto)
execute_process(COMMAND ${Protobuf_PROTOC_EXECUTABLE} -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out ${CMAKE_CURRENT_BINARY_DIR}
                        ${CMAKE_CURRENT_SOURCE_DIR}/shop.proto COMMAND_ERROR_IS_FATAL ANY)
add_library(askbus_shop OBJECT ${CMAKE_CURRENT_BINARY_DIR}/shop.pb.cc)
set_target_properties(askbus_shop PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_compile_options(askbus_shop PRIVATE -w -O0)
target_include_directories(askbus_shop SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR} ${ASKBUS_ASIO_INCLUDE_DIR})
target_link_libraries(askbus_shop PUBLIC protobuf::libprotobuf)
# g++ warns that ThreadSanitizer does not follow the fences in Asio, which its mutexes make needless here.
target_compile_definitions(askbus_shop INTERFACE ASIO_DISABLE_FENCED_BLOCK)
# Asio 1.22 does not see that a current clang has coroutines.
target_compile_definitions(askbus_shop INTERFACE ASIO_HAS_CO_AWAIT)

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
askbus_test(interop_tests ${sources})
if("${sources}" MATCHES "${ASKBUS_TEST_FILES}")
  target_link_libraries(interop_tests PRIVATE askbus_shop)
endif()
