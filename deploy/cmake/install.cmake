# What find_package(askbus) finds.
include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/askbus)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/askbus-config-version.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT askbus NAMESPACE askbus:: FILE targets.cmake DESTINATION ${package_dir})
install(FILES deploy/cmake/askbus-config.cmake deploy/cmake/dependencies.cmake
              ${PROJECT_BINARY_DIR}/askbus-config-version.cmake DESTINATION ${package_dir})

# What pkg-config finds. Its paths start from the file itself, so that the prefix can be moved.
set(pc_dir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH pc_to_include ${pc_dir} ${CMAKE_INSTALL_FULL_INCLUDEDIR})

# askbus_pkg_config(NAME DESCRIPTION text [REQUIRES text] [CFLAGS text] LIBS text) installs NAME.pc.
function(askbus_pkg_config name)
  cmake_parse_arguments(PARSE_ARGV 1 pc "" "DESCRIPTION;REQUIRES;CFLAGS;LIBS" "")
  configure_file(deploy/cmake/askbus.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

set(cflags "-pthread -DMSGPACK_NO_BOOST")
if(NOT ASKBUS_MSGPACK_INCLUDE_DIR IN_LIST CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
  string(APPEND cflags " -I${ASKBUS_MSGPACK_INCLUDE_DIR}")
endif()
# Not Requires.private, which takes --static, and that would ask for all that libzmq itself links.
set(needed_by_archives "")
if(NOT BUILD_SHARED_LIBS)
  set(needed_by_archives "libzmq libsodium spdlog")
endif()
askbus_pkg_config(askbus DESCRIPTION "${PROJECT_DESCRIPTION}" REQUIRES "${needed_by_archives}" CFLAGS "${cflags}"
                  LIBS "-laskbus -laskbus_net -laskbus_common -pthread")
askbus_pkg_config(askbus-broker DESCRIPTION "An askbus broker inside a program"
                  REQUIRES "askbus = ${PROJECT_VERSION}" LIBS -laskbus_broker)
askbus_pkg_config(askbus-testkit DESCRIPTION "A fake clock and probes, to test askbus endpoints"
                  REQUIRES "askbus-broker = ${PROJECT_VERSION}" LIBS -laskbus_testkit)
if(ASKBUS_BUILD_CLUSTER)
  askbus_pkg_config(askbus-cluster DESCRIPTION "Entities and singletons for askbus"
                    REQUIRES "askbus = ${PROJECT_VERSION} sqlite3 libcurl" LIBS -laskbus_cluster)
endif()

install(FILES deploy/etcd/etcd.yaml DESTINATION ${CMAKE_INSTALL_DATADIR}/askbus)
install(FILES README.md CHANGELOG.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
if(ASKBUS_BUILD_PROGRAMS)
  # systemd looks in lib, whatever the directory of libraries is called.
  install(FILES deploy/systemd/askbus-broker.service DESTINATION lib/systemd/system)
  install(FILES deploy/systemd/broker.toml DESTINATION ${CMAKE_INSTALL_DATADIR}/askbus)
endif()
