# The package, laid out in python/ of the build tree as it is installed. setup.py builds the same target.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 2.10 CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/askbus)
file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
Python_add_library(askbus_python MODULE WITH_SOABI ${sources})
set_target_properties(askbus_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package}
                      CXX_VISIBILITY_PRESET hidden UNITY_BUILD ${ASKBUS_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(askbus_python PRIVATE ../src ${PROJECT_SOURCE_DIR}/common/src)
target_compile_definitions(askbus_python PRIVATE ASKBUS_VERSION="${PROJECT_VERSION}")
target_link_libraries(askbus_python PRIVATE askbus::askbus pybind11::headers)
# So that it cannot clash with another extension's askbus.
target_link_options(askbus_python PRIVATE LINKER:--exclude-libs,ALL)

file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/askbus askbus/*.py askbus/*.pyi askbus/py.typed)
foreach(module IN LISTS modules)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/askbus/${module} ${package}/${module} SYMBOLIC)
endforeach()
