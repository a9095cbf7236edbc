# What find_package(askbus) finds.
include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/askbus)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/askbus-config-version.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT askbus NAMESPACE askbus:: FILE targets.cmake DESTINATION ${package_dir})
install(FILES deploy/cmake/askbus-config.cmake deploy/cmake/dependencies.cmake
              ${PROJECT_BINARY_DIR}/askbus-config-version.cmake DESTINATION ${package_dir})
