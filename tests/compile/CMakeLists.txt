# Sanitizers add nothing to what these tests show.
if(CMAKE_CXX_FLAGS_RELEASE MATCHES "-fsanitize")
  return()
endif()

# A plain program, so that the time to compile it is the library's alone.
if("${CMAKE_CURRENT_SOURCE_DIR}/fifty_types.cpp" MATCHES "${ASKBUS_TEST_FILES}")
  add_executable(fifty_types fifty_types.cpp)
  target_link_libraries(fifty_types PRIVATE askbus::askbus)
  add_test(NAME Compile.AnEndpointWithFiftyTypesDispatchesEach COMMAND fifty_types)
endif()

# must_not_compile(NAME FILE) checks that FILE gives the errors that its comments name, and no others.
function(must_not_compile name file)
  set(includes $<TARGET_PROPERTY:askbus_askbus,INTERFACE_INCLUDE_DIRECTORIES>)
  add_test(NAME Compile.${name} COMMAND_EXPAND_LISTS WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/expect-errors.sh ${file} ${CMAKE_CXX_COMPILER} -std=c++20
                   -DMSGPACK_NO_BOOST "-I$<JOIN:${includes},;-I>")
endfunction()

# The script reads g++'s diagnostics.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  must_not_compile(MistakesGetAnErrorThatSaysWhatToWrite mistakes.cpp)
  if(CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    must_not_compile(AwaitsThatWouldBeMiscompiledAreRefused awaited_temporaries.cpp)
  endif()
endif()
