# libFuzzer needs clang, whatever compiles the rest, so these have compile rules of their own. They bring their own
# sanitizers, and would only be repeated in a sanitizer build.
if(CMAKE_CXX_FLAGS_RELEASE MATCHES -fsanitize)
  return()
endif()
find_program(ASKBUS_FUZZ_COMPILER NAMES clang++-19 clang++ REQUIRED)
set(flags -std=c++20 -O1 -g1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
# So that a target needs only the sources of what it calls, and not of all that their files mention.
list(APPEND flags -ffunction-sections)
set(includes ${PROJECT_SOURCE_DIR}/common/include ${PROJECT_SOURCE_DIR}/common/src ${PROJECT_SOURCE_DIR}/client/include
             ${PROJECT_SOURCE_DIR}/client/src ${PROJECT_SOURCE_DIR}/client/cli ${PROJECT_SOURCE_DIR}/broker/src
             ${ASKBUS_MSGPACK_INCLUDE_DIR})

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
    COMMAND ${ASKBUS_FUZZ_COMPILER} ${flags} -Wl,--gc-sections,-z,start-stop-gc ${name}.o -o ${binary})
  add_custom_target(${name} ALL DEPENDS ${binary})
  add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh ${binary})

  # Never built: it only puts the file in the compilation database, for clang-tidy.
  add_library(${name}_lint OBJECT EXCLUDE_FROM_ALL ${name}.cpp)
  target_include_directories(${name}_lint PRIVATE ${includes})
  target_link_libraries(${name}_lint PRIVATE askbus::common)
endfunction()

set(errors common/src/error.cpp common/src/text.cpp)
set(names common/src/address.cpp common/src/names.cpp)
set(values common/src/wire/buffer.cpp common/src/wire/frame_pool.cpp common/src/wire/reader.cpp)
set(blocks common/src/spin_lock.cpp client/src/exec/block_pool.cpp)
set(envelopes common/src/wire/envelope.cpp common/src/wire/headers.cpp)
set(frames ${values} common/src/wire/frame.cpp common/src/wire/groups.cpp)

askbus_fuzz(reader ${errors} ${values})
askbus_fuzz(frame ${errors} ${names} ${frames} ${envelopes})
askbus_fuzz(body ${errors} ${values} client/src/ask/codec.cpp)
askbus_fuzz(address ${errors} ${names} common/src/keys/rules.cpp)
askbus_fuzz(json ${errors} ${values} client/cli/json/from_json.cpp client/cli/json/to_json.cpp)
askbus_fuzz(broker ${errors} ${names} ${frames} common/src/keys/rules.cpp broker/src/directory.cpp broker/src/groups.cpp
            broker/src/listing_table.cpp broker/src/news_feed.cpp broker/src/shortcut_grants.cpp)
askbus_fuzz(session ${errors} ${values} common/src/flow/window.cpp ${blocks}
            client/src/remote/session/session.cpp)
askbus_fuzz(piece ${errors} ${values} ${envelopes} ${blocks}
            client/src/remote/inbound/piece_joiner.cpp client/src/remote/session/interleaver.cpp)
askbus_fuzz(ring ${errors})
askbus_fuzz(link ${errors} ${names} ${frames} common/src/flow/window.cpp)

set(futures codec dead_letters future_state headers interception mail pending reply_channel runtime streams/stream_pipe
            streams/stream_reader target latency/histogram latency/latencies)
list(TRANSFORM futures REPLACE ".+" "client/src/ask/\\0.cpp")
askbus_fuzz(stream ${errors} ${names} ${values} ${envelopes} ${blocks} client/src/exec/timer_queue.cpp ${futures})
