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

# From inspections and events to what `top` and `web` show. No sockets.
add_library(askbus_views STATIC console.cpp sightings.cpp top/comparer.cpp top/draw.cpp web/board.cpp web/bus_map.cpp
            web/message_list.cpp web/message_log.cpp web/replay.cpp web/waterfall.cpp)
target_include_directories(askbus_views PRIVATE ${PROJECT_SOURCE_DIR}/common/src)
target_link_libraries(askbus_views PUBLIC askbus::askbus askbus_tap)

# The page's files go into the program as they are.
file(GLOB page_files CONFIGURE_DEPENDS web/page/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_files})
set(entries "")
foreach(path IN LISTS page_files)
  get_filename_component(name ${path} NAME)
  file(READ ${path} text)
  string(APPEND entries "{\"${name}\", R\"askbus_page(${text})askbus_page\"},\n")
endforeach()
configure_file(web/page_files.cpp.in page_files.cpp @ONLY)

add_executable(askbus-cli ask.cpp bench.cpp bench/load.cpp echo.cpp files.cpp interrupts.cpp keygen.cpp ls.cpp main.cpp
               ping.cpp progress_bar.cpp send.cpp subscribe.cpp tap.cpp tap/live.cpp tap/view.cpp top.cpp web.cpp
               web/access.cpp web/site.cpp web/survey.cpp ${CMAKE_CURRENT_BINARY_DIR}/page_files.cpp)
set_target_properties(askbus-cli PROPERTIES OUTPUT_NAME askbus UNITY_BUILD ${ASKBUS_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 11)
set_target_properties(askbus_tap askbus_arguments askbus_views PROPERTIES UNITY_BUILD ${ASKBUS_UNITY_BUILD}
                      UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(askbus-cli PRIVATE ${PROJECT_SOURCE_DIR}/common/src)
target_link_libraries(askbus-cli PRIVATE askbus::net askbus_arguments askbus_http askbus_views PkgConfig::askbus_sodium)
# Only the tap may look behind the client's public API.
set_source_files_properties(tap/live.cpp PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/client/src)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/page_files.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
install(TARGETS askbus-cli)
