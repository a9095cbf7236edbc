# libFuzzer needs clang, whatever compiles the rest, so these have compile rules of their own. They bring their own
# sanitizers, and would only be repeated in a sanitizer build.
if(CMAKE_CXX_FLAGS_RELEASE MATCHES -fsanitize)
  return()
endif()
find_program(ASKBUS_FUZZ_COMPILER NAMES clang++-19 clang++ REQUIRED)
set(flags -std=c++20 -O1 -g1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
set(includes ${PROJECT_SOURCE_DIR}/common/include ${PROJECT_SOURCE_DIR}/common/src ${PROJECT_SOURCE_DIR}/client/include
             ${PROJECT_SOURCE_DIR}/client/src ${ASKBUS_MSGPACK_INCLUDE_DIR})

# askbus_fuzz(NAME SOURCE...) makes the binary and the test NAME_fuzz, from NAME_fuzz.cpp and those of the project's
# sources that it needs. They are compiled as one file, so that their headers are parsed once.
function(askbus_fuzz name)
  set(name ${name}_fuzz)
  set(binary ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name})
  list(TRANSFORM ARGN REPLACE ".+" "#include \"\\0\"\n")
  string(JOIN "" text ${ARGN} "#include \"tests/fuzz/${name}.cpp\"\n")
  file(CONFIGURE OUTPUT ${name}_whole.cpp CONTENT "${text}")
  list(TRANSFORM includes PREPEND -I OUTPUT_VARIABLE include_flags)
  add_custom_command(
    OUTPUT ${binary} DEPFILE ${name}.d DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/${name}_whole.cpp VERBATIM
    COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${ASKBUS_FUZZ_COMPILER} ${flags} -I${PROJECT_SOURCE_DIR} ${include_flags}
            -DMSGPACK_NO_BOOST -MD -MF ${name}.d -MT ${binary} -c ${name}_whole.cpp -o ${name}.o
    COMMAND ${ASKBUS_FUZZ_COMPILER} ${flags} ${name}.o -o ${binary})
  add_custom_target(${name} ALL DEPENDS ${binary})
  add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh ${binary})

  # Never built: it only puts the file in the compilation database, for clang-tidy.
  add_library(${name}_lint OBJECT EXCLUDE_FROM_ALL ${name}.cpp)
  target_include_directories(${name}_lint PRIVATE ${includes})
  target_link_libraries(${name}_lint PRIVATE askbus::common)
endfunction()

set(reader common/src/wire/reader.cpp)
set(codec ${reader} common/src/wire/buffer.cpp common/src/wire/envelope.cpp common/src/wire/frame.cpp
          common/src/error.cpp common/src/text.cpp)

askbus_fuzz(reader ${reader})
askbus_fuzz(frame ${codec})
