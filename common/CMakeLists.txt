# Errors, addresses and the codec. No sockets.
askbus_library(common
  src/address.cpp
  src/error.cpp
  src/logging.cpp
  src/names.cpp
  src/text.cpp
  src/wire/buffer.cpp
  src/wire/envelope.cpp
  src/wire/frame.cpp
  src/wire/reader.cpp)
askbus_public_headers(common)
target_link_libraries(askbus_common PUBLIC askbus_msgpack Threads::Threads PRIVATE spdlog::spdlog)

# The listening side of links, for the broker and for an env in server mode.
askbus_library(net
  src/net/listener.cpp
  src/net/poller.cpp
  src/net/resolve.cpp
  src/net/router.cpp
  src/net/socket.cpp
  src/net/tap_point.cpp)
target_link_libraries(askbus_net PUBLIC askbus::common PkgConfig::askbus_zmq)
