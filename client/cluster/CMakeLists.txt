# Entities and singletons. The core knows it only as an EntityHost and a TurnObserver.
find_package(SQLite3 REQUIRED)
find_package(CURL REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
askbus_library(cluster ${sources})
askbus_public_headers(cluster include)
target_include_directories(askbus_cluster PRIVATE src ../src $<TARGET_PROPERTY:nlohmann_json::nlohmann_json,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(askbus_cluster PUBLIC askbus::askbus PRIVATE SQLite::SQLite3 CURL::libcurl PkgConfig::askbus_sodium)
set_target_properties(askbus_cluster PROPERTIES UNITY_BUILD ${ASKBUS_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 0)
