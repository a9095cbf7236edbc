// The messages of a transfer. In both directions, the side that writes asks the side that reads for a stream.
#pragma once

#include <askbus/rpc_endpoint_ref.hpp>
#include <askbus/stream.hpp>

namespace askbus::files {

/// The source, and what it has.
struct Offer {
  RpcEndpointRef source;
  std::uint64_t size = 0;
  std::uint32_t max_chunk = 0;
  ASKBUS_FIELDS(source, size, max_chunk);
};

/// To /system/files. The source lasts until it has given the last chunk, or the sender of this has gone.
struct Fetch {
  std::string path;  ///< Percent-encoded.
  using Reply = Offer;
  ASKBUS_MESSAGE("askbus.files.Fetch", path);
};

/// To /system/files, from the source. The reply comes when the file is stored.
struct Upload {
  std::string path;  ///< Percent-encoded.
  std::uint64_t size = 0;
  std::uint32_t max_chunk = 0;
  bool overwrite = false;
  using Reply = void;
  ASKBUS_MESSAGE("askbus.files.Upload", path, size, max_chunk, overwrite);
};

struct Chunk {
  std::vector<std::uint8_t> bytes;
  std::optional<std::vector<std::uint8_t>> hash;  ///< Of the whole file, with the last chunk.
  ASKBUS_FIELDS(bytes, hash);
};

/// To a source, once. An empty file has one chunk.
struct Read {
  std::uint32_t length = 0;  ///< Of each chunk but the last.
  using Reply = Stream<Chunk>;
  ASKBUS_MESSAGE("askbus.files.Read", length);
};

}  // namespace askbus::files
