# A user's project with the real OpenTelemetry SDK.
cmake_minimum_required(VERSION 3.25)
project(traced LANGUAGES CXX)

find_package(askbus 0.1 REQUIRED)
find_package(opentelemetry-cpp REQUIRED COMPONENTS api sdk)

add_executable(traced traced.cpp)
target_link_libraries(traced PRIVATE askbus::askbus opentelemetry-cpp::trace)
