askbus_library(testkit src/captured_log.cpp src/manual_engine.cpp src/probe.cpp src/test_env.cpp
               src/cluster_network.cpp src/test_cluster.cpp)
askbus_public_headers(testkit include)
target_include_directories(askbus_testkit PRIVATE ../src ${PROJECT_SOURCE_DIR}/broker/src)
target_link_libraries(askbus_testkit PUBLIC askbus::askbus PRIVATE askbus::broker)
