askbus_library(broker src/block_store.cpp src/broker.cpp src/directory.cpp src/groups.cpp src/listing_table.cpp src/news_feed.cpp
               src/shortcut_grants.cpp)
askbus_public_headers(broker include)
target_link_libraries(askbus_broker PUBLIC askbus::common PRIVATE askbus::net)

if(ASKBUS_BUILD_PROGRAMS)
  find_package(CLI11 REQUIRED)
  find_package(tomlplusplus REQUIRED)
  pkg_check_modules(askbus_prometheus REQUIRED QUIET IMPORTED_TARGET prometheus-cpp-core)
  add_executable(askbus-broker src/config.cpp src/flags.cpp src/logger.cpp src/main.cpp src/metrics.cpp)
  target_include_directories(askbus-broker PRIVATE ${PROJECT_SOURCE_DIR}/common/src)
  target_compile_definitions(askbus-broker PRIVATE ASKBUS_VERSION="${PROJECT_VERSION}")
  target_link_libraries(askbus-broker PRIVATE askbus::broker askbus::net CLI11::CLI11 tomlplusplus::tomlplusplus
                                              spdlog::spdlog askbus_http PkgConfig::askbus_prometheus)
  install(TARGETS askbus-broker)
endif()
