find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

# Bodies as JSON, and back.
add_library(askbus_json STATIC json/from_json.cpp json/to_json.cpp)
target_include_directories(askbus_json PUBLIC . PRIVATE ${PROJECT_SOURCE_DIR}/common/src)
target_link_libraries(askbus_json PUBLIC askbus::common PRIVATE nlohmann_json::nlohmann_json)

# From tapped frames to lines. No sockets.
add_library(askbus_tap STATIC tap/format.cpp tap/traffic.cpp)
target_include_directories(askbus_tap PRIVATE ${PROJECT_SOURCE_DIR}/common/src)
target_link_libraries(askbus_tap PUBLIC askbus_json)

add_executable(askbus-cli arguments.cpp ask.cpp console.cpp echo.cpp files.cpp interrupts.cpp keygen.cpp ls.cpp main.cpp
               progress_bar.cpp send.cpp subscribe.cpp tap.cpp)
set_target_properties(askbus-cli PROPERTIES OUTPUT_NAME askbus)
target_link_libraries(askbus-cli PRIVATE askbus::askbus askbus::remote askbus::net askbus_tap CLI11::CLI11)
set_source_files_properties(arguments.cpp PROPERTIES COMPILE_DEFINITIONS ASKBUS_VERSION="${PROJECT_VERSION}")
# Only the tap may look behind the public API.
set_source_files_properties(tap.cpp PROPERTIES INCLUDE_DIRECTORIES
                            "${PROJECT_SOURCE_DIR}/common/src;${PROJECT_SOURCE_DIR}/client/src")
install(TARGETS askbus-cli)
