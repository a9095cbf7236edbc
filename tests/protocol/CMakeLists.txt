# docs/protocol.md as others rely on it: its golden frames, and the Python example that was written from it.
file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_compile_definitions(ASKBUS_PYTHON="${Python_EXECUTABLE}")
askbus_test(protocol_tests ${sources})
add_dependencies(protocol_tests askbus-broker askbus-cli)

add_test(NAME GoldenFrames.AreWhatThePageSays COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/golden_frames_test.py)
add_test(NAME PythonExample.IsACorrectPeer COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/python_peer_test.py)
