// A key's file is one line: a label with the format's version, and the 32 bytes of a Curve25519 key in hexadecimal.
#pragma once

#include <string>
#include <string_view>

namespace askbus {

/// These return the key's bytes, or throw invalid_argument. No error quotes what the file holds.
std::string read_secret_key(const std::string& path);
std::string read_public_key(const std::string& path);

std::string public_key_of(std::string_view secret_key);

std::string key_to_hex(std::string_view key);

/// Nothing, unless `digits` is a whole key.
std::string key_from_hex(std::string_view digits);

}  // namespace askbus
