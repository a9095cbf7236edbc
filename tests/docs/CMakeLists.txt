# The C++ in README.md and docs/. blocks.py cuts it out, and the files here put around each block what it needs.
set(blocks ${CMAKE_CURRENT_BINARY_DIR}/blocks)
set(blocks_py ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/blocks.py)
file(GLOB_RECURSE pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/*.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages} ${PROJECT_SOURCE_DIR}/README.md blocks.py)
execute_process(COMMAND ${blocks_py} extract ${PROJECT_SOURCE_DIR} ${blocks} COMMAND_ERROR_IS_FATAL ANY)

add_test(NAME Docs.EveryBlockIsCompiled COMMAND ${blocks_py} check ${PROJECT_SOURCE_DIR})
add_test(NAME Docs.NoBlockSlipsThrough COMMAND ${CMAKE_COMMAND} -E env CXX=${CMAKE_CXX_COMPILER}
                                               ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/blocks_test.py)
if(NOT "${CMAKE_CURRENT_SOURCE_DIR}/" MATCHES "${ASKBUS_TEST_FILES}")
  return()
endif()

# A block is written for its reader: it may name a result and not use it, and clang-tidy's rules are not for it.
add_compile_options(-O0 -Wno-unused-variable)
set(CMAKE_EXPORT_COMPILE_COMMANDS OFF)

# With no precompiled header and only public targets, as a user would build them.
file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(docs_tests ${sources})
target_include_directories(docs_tests PRIVATE ${blocks})
target_link_libraries(docs_tests PRIVATE askbus::testkit askbus::broker askbus::cluster askbus_shop GTest::gtest_main)
gtest_discover_tests(docs_tests TEST_PREFIX Docs. DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 900)

file(GLOB programs RELATIVE ${blocks} ${blocks}/*/*.cpp)
foreach(program IN LISTS programs)
  string(REGEX REPLACE "(.*)/(.*)\\.cpp" "docs-\\1-\\2" name ${program})
  add_executable(${name} ${blocks}/${program})
  target_link_libraries(${name} PRIVATE askbus::askbus askbus::broker)
  # A fixed port may be somebody else's, so a program that names one is only linked.
  file(STRINGS ${blocks}/${program} fixed_ports REGEX ":[1-9][0-9]*[\"/]")
  if(NOT fixed_ports)
    add_test(NAME Docs.Runs.${name} COMMAND ${name})
  endif()
endforeach()

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  set(includes $<TARGET_PROPERTY:askbus_askbus,INTERFACE_INCLUDE_DIRECTORIES> ${blocks})
  add_test(NAME Docs.WhatIsSaidToBeRefusedIs COMMAND_EXPAND_LISTS WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/expect-refusals.sh ${PROJECT_SOURCE_DIR}/docs/messages.md
                   ${CMAKE_CXX_COMPILER} -std=c++20 -DMSGPACK_NO_BOOST "-I$<JOIN:${includes},;-I>" refused.cpp)
else()
  target_sources(docs_tests PRIVATE refused.cpp)
endif()
