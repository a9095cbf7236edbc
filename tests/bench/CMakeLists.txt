# Benchmarks are built with the tests and run by hand.
add_executable(askbus-files-bench files_bench.cpp)
target_include_directories(askbus-files-bench PRIVATE .. ${PROJECT_SOURCE_DIR}/common/src)
target_link_libraries(askbus-files-bench PRIVATE askbus::askbus askbus::broker)
