#include "keys/key_file.hpp"

#include <askbus/error.hpp>
#include <askbus/keys.hpp>
#include <askbus/limits.hpp>

#include <fcntl.h>
#include <sodium.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <sstream>

#include "text.hpp"

namespace askbus {
namespace {

constexpr std::size_t key_size = crypto_box_SECRETKEYBYTES;
constexpr std::string_view secret_label = "askbus-secret-key-1";
constexpr std::string_view public_label = "askbus-public-key-1";

unsigned char* bytes_of(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }
const unsigned char* bytes_of(std::string_view text) { return reinterpret_cast<const unsigned char*>(text.data()); }

void start_sodium() {
  if (sodium_init() < 0) throw Error(ErrorCode::invalid_argument, "libsodium cannot start");
}

std::string read_key(const std::string& path, std::string_view label) {
  const bool secret = label == secret_label;
  const auto refuse = [&](std::string_view why) {
    throw Error(ErrorCode::invalid_argument,
                concat("cannot read the ", secret ? "secret" : "public", " key ", quote(path), ": ", why));
  };
  if (path.find(secret_label) != std::string::npos) {
    throw Error(ErrorCode::invalid_argument, "a key is given by the name of its file, not by what the file holds");
  }
  std::string text(kib, '\0');
  std::ifstream file(path, std::ios::binary);
  if (!file || file.read(text.data(), kib).bad()) refuse(std::strerror(errno));
  text.resize(static_cast<std::size_t>(file.gcount()));
  if (text.find('\0') != std::string::npos) refuse("it is binary or UTF-16, and must be plain text");

  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  std::istringstream words(text.starts_with(byte_order_mark) ? text.substr(byte_order_mark.size()) : text);
  std::string found_label;
  std::string digits;
  std::string more;
  words >> found_label >> digits >> more;
  if (found_label == (secret ? public_label : secret_label)) {
    refuse(secret ? "it is a public key. Give the .key file" : "it is a secret key. Give the .pub file");
  }
  if (found_label != label) refuse(concat("it does not start with ", label, ". `askbus keygen` makes keys"));

  std::string key = key_from_hex(digits);
  if (key.empty() || !more.empty()) refuse("its label must be followed by 64 hexadecimal digits, and nothing else");
  return key;
}

void write_key(const std::string& path, std::string_view label, std::string_view key, mode_t mode) {
  const std::string line = concat(label, " ", key_to_hex(key), "\n");
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  const bool written = file >= 0 && write(file, line.data(), line.size()) == std::ssize(line) && fsync(file) == 0;
  const int error = errno;
  if (file >= 0) close(file);
  if (written) return;
  if (file >= 0) unlink(path.c_str());
  throw Error(ErrorCode::invalid_argument,
              concat("cannot write ", quote(path), ": ",
                     error == EEXIST ? "it exists, and a key is never overwritten" : std::strerror(error)));
}

}  // namespace

std::string read_secret_key(const std::string& path) { return read_key(path, secret_label); }
std::string read_public_key(const std::string& path) { return read_key(path, public_label); }

std::string public_key_of(std::string_view secret_key) {
  start_sodium();
  std::string key(key_size, '\0');
  crypto_scalarmult_base(bytes_of(key), bytes_of(secret_key));
  return key;
}

std::string key_to_hex(std::string_view key) {
  std::string digits(2 * key.size(), '\0');
  sodium_bin2hex(digits.data(), digits.size() + 1, bytes_of(key), key.size());
  return digits;
}

std::string key_from_hex(std::string_view digits) {
  std::string key(key_size, '\0');
  const bool whole = digits.size() == 2 * key_size && sodium_hex2bin(bytes_of(key), key_size, digits.data(),
                                                                     digits.size(), nullptr, nullptr, nullptr) == 0;
  return whole ? key : std::string();
}

void generate_keys(const std::string& name) {
  if (name.empty() || name.ends_with('/')) throw Error(ErrorCode::invalid_argument, "a key needs a name");
  start_sodium();
  std::string public_key(key_size, '\0');
  std::string secret_key(key_size, '\0');
  crypto_box_keypair(bytes_of(public_key), bytes_of(secret_key));

  write_key(name + ".key", secret_label, secret_key, 0600);
  try {
    write_key(name + ".pub", public_label, public_key, 0644);
  } catch (const Error&) {
    unlink((name + ".key").c_str());
    throw;
  }
}

}  // namespace askbus
