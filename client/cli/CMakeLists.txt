find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

# Bodies as JSON, and back.
add_library(askbus_json STATIC json/from_json.cpp json/to_json.cpp)
target_include_directories(askbus_json PUBLIC . PRIVATE ${PROJECT_SOURCE_DIR}/common/src)
target_link_libraries(askbus_json PUBLIC askbus::common PRIVATE nlohmann_json::nlohmann_json)

# From tapped frames to lines and captures. No sockets.
add_library(askbus_tap STATIC style.cpp tap/capture.cpp tap/filter.cpp tap/formats.cpp tap/traffic.cpp
            tap/hidden_headers.cpp)
target_include_directories(askbus_tap PRIVATE ${PROJECT_SOURCE_DIR}/common/src)
target_link_libraries(askbus_tap PUBLIC askbus_json)

add_library(askbus_arguments OBJECT arguments/messaging.cpp arguments/parser.cpp arguments/transfers.cpp
            arguments/values.cpp arguments/watching.cpp)
target_link_libraries(askbus_arguments PRIVATE askbus::askbus askbus_tap CLI11::CLI11)
target_compile_definitions(askbus_arguments PRIVATE ASKBUS_VERSION="${PROJECT_VERSION}")

add_executable(askbus-cli ask.cpp bench.cpp bench/load.cpp console.cpp echo.cpp files.cpp interrupts.cpp keygen.cpp ls.cpp
               main.cpp ping.cpp progress_bar.cpp send.cpp sightings.cpp subscribe.cpp tap.cpp tap/view.cpp top.cpp
               top/compare.cpp top/draw.cpp)
set_target_properties(askbus-cli PROPERTIES OUTPUT_NAME askbus UNITY_BUILD ${ASKBUS_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 10)
set_target_properties(askbus_tap askbus_arguments PROPERTIES UNITY_BUILD ${ASKBUS_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(askbus-cli PRIVATE askbus::askbus askbus::net askbus_arguments askbus_tap)
# Only the tap may look behind the public API.
set_source_files_properties(tap.cpp PROPERTIES INCLUDE_DIRECTORIES
                            "${PROJECT_SOURCE_DIR}/common/src;${PROJECT_SOURCE_DIR}/client/src")
install(TARGETS askbus-cli)
