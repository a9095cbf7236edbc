# Errors, addresses and the codec. No sockets.
askbus_library(common
  src/address.cpp
  src/cpu_budget.cpp
  src/error.cpp
  src/flow/block_ledger.cpp
  src/flow/window.cpp
  src/keys/key_file.cpp
  src/keys/rules.cpp
  src/limits.cpp
  src/logging.cpp
  src/names.cpp
  src/spin_lock.cpp
  src/text.cpp
  src/thread.cpp
  src/wire/buffer.cpp
  src/wire/envelope.cpp
  src/wire/frame.cpp
  src/wire/frame_pool.cpp
  src/wire/groups.cpp src/wire/headers.cpp
  src/wire/reader.cpp)
askbus_public_headers(common include)
target_link_libraries(askbus_common PUBLIC askbus_msgpack Threads::Threads PRIVATE spdlog::spdlog PkgConfig::askbus_sodium)

# The listening side of links, for the broker and for an env in server mode.
askbus_library(net
  src/net/activity_watch.cpp
  src/net/brake.cpp
  src/net/cutter.cpp
  src/net/handshake_reaper.cpp
  src/net/holdings.cpp
  src/net/input_guard.cpp
  src/net/io_thread.cpp
  src/net/listener.cpp
  src/net/memory_use.cpp
  src/net/poller.cpp
  src/net/resolve.cpp
  src/net/router.cpp
  src/net/send_limit.cpp
  src/net/socket.cpp
  src/net/tap_point.cpp
  src/net/zap_handler.cpp)
target_link_libraries(askbus_net PUBLIC askbus::common PkgConfig::askbus_zmq)
set_target_properties(askbus_net PROPERTIES UNITY_BUILD ${ASKBUS_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 0)

# For the broker's pages and `askbus web`.
if(ASKBUS_BUILD_PROGRAMS)
  pkg_check_modules(askbus_microhttpd REQUIRED QUIET IMPORTED_TARGET GLOBAL libmicrohttpd>=0.9.75)
  add_library(askbus_http STATIC src/http/http_server.cpp)
  target_include_directories(askbus_http PRIVATE src)
  target_link_libraries(askbus_http PUBLIC askbus::net PkgConfig::askbus_microhttpd)
endif()
