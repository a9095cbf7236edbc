#include "config.hpp"

#include <askbus/address.hpp>

#include <toml++/toml.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>

#include "keys/key_file.hpp"
#include "names.hpp"
#include "settings.hpp"

namespace askbus::broker {
namespace {

class ConfigFile {
 public:
  explicit ConfigFile(std::string path) : path_(std::move(path)) {}

  [[nodiscard]] Config config() const {
    Config config;
    BrokerOptions& options = config.broker;
    const toml::table settings = parse();
    for (const auto& [name, value] : settings) config.places.emplace(name.str(), place_of(value.source()));
    read(settings,
         {{"listen", [&](Value value) { options.listen = HostPort::parse(text(value)).to_string(); }},
          {"http", [&](Value value) { config.http = HostPort::parse(text(value)).to_string(); }},
          {"log_level", [&](Value value) { config.log_level = parse_log_level(text(value)); }},
          {"log_format", [&](Value value) { config.log_format = parse_log_format(text(value)); }},
          {"cluster", [&](Value value) { check_cluster_name(options.cluster = text(value)); }},
          {"spin", [&](Value value) { options.spin = flag(value); }},
          {"shortcuts", [&](Value value) { options.shortcuts = flag(value); }},
          {"insecure", [&](Value value) { options.insecure = flag(value); }},
          {"max_message_size", [&](Value value) { check_max_message_size(options.max_message_size = size(value)); }},
          {"key", [&](Value value) { options.key = file(value); }},
          {"permits", [&](Value value) {
             for (const auto& [name, each] : table(value)) options.permits.push_back(permit(name.str(), each));
           }}});
    return config;
  }

 private:
  using Value = const toml::node&;
  using Settings = std::map<std::string_view, std::function<void(Value)>>;

  /// An Error that already has its line.
  struct Located : Error {
    using Error::Error;
  };

  [[nodiscard]] Permit permit(std::string_view name, Value settings) const {
    Permit permit{.key = beside(concat(name, ".pub")), .name = std::string(name)};
    if (!settings.is_table()) refuse(settings.source(), concat("a permit is a table: write [permits.", name, "]"));
    read(table(settings), {{"key", [&](Value value) { permit.key = file(value); }},
                           {"all", [&](Value value) { permit.all = flag(value); }},
                           {"envs", [&](Value value) { permit.envs = patterns(value); }},
                           {"talk_to", [&](Value value) { permit.talk_to = patterns(value); }},
                           {"services", [&](Value value) { permit.services = patterns(value); }},
                           {"topics", [&](Value value) { permit.topics = patterns(value); }},
                           {"list", [&](Value value) { permit.list = flag(value); }},
                           {"tap", [&](Value value) { permit.tap = flag(value); }}});
    try {
      read_public_key(permit.key);
    } catch (const Error& why) {
      refuse(settings.source(), why.what());
    }
    return permit;
  }

  [[nodiscard]] toml::table parse() const {
    std::ifstream stream(path_, std::ios::binary);
    std::string document(16 * mib, '\0');
    const auto unreadable = [this](std::string_view why) {
      return Error(ErrorCode::invalid_argument, concat("cannot read ", quote(path_), ": ", why));
    };
    if (!stream || stream.read(document.data(), std::ssize(document)).bad()) throw unreadable(std::strerror(errno));
    if (!stream.eof()) throw unreadable("it is 16 MiB or more");
    document.resize(static_cast<std::size_t>(stream.gcount()));
    if (document.empty()) throw unreadable("it is empty");  // As when it is being written. That must revoke nothing.
    if (document.find('\0') != std::string::npos) throw unreadable("it is binary or UTF-16. Save it as UTF-8");
    try {
      return toml::parse(document);
    } catch (const toml::parse_error& error) {
      refuse(error.source(), error.description());
    }
  }

  void read(const toml::table& values, const Settings& settings) const {
    for (const auto& [name, value] : values) {
      const auto setting = settings.find(name.str());
      if (setting == settings.end()) {
        std::string known;
        for (const auto& [each, take] : settings) known += concat(known.empty() ? "" : ", ", each);
        refuse(name.source(), concat("there is no setting ", quote(name.str()), " here, only ", known));
      }
      try {
        setting->second(value);
      } catch (const Located&) {
        throw;
      } catch (const Error& why) {
        refuse(value.source(), concat(name.str(), ": ", why.what()));
      }
    }
  }

  [[noreturn]] void refuse(const toml::source_region& place, std::string_view why) const {
    throw Located(ErrorCode::invalid_argument, concat(place_of(place), ": ", why));
  }

  [[nodiscard]] std::string place_of(const toml::source_region& place) const {
    return concat(path_, ", line ", place.begin.line);
  }

  static void expect(bool holds, std::string_view what) { check_setting(holds, "it", what); }
  static bool flag(Value value) { return expect(value.is_boolean(), "true or false"), value.as_boolean()->get(); }
  static std::string text(Value value) { return expect(value.is_string(), "text in quotes"), value.as_string()->get(); }
  static const toml::table& table(Value value) { return expect(value.is_table(), "a table"), *value.as_table(); }

  static std::size_t size(Value value) {
    expect(value.is_integer() && value.as_integer()->get() >= 0, "a number of bytes");
    return static_cast<std::size_t>(value.as_integer()->get());
  }

  static std::vector<std::string> patterns(Value value) {
    expect(value.is_array(), R"(a list, as in ["worker-*"])");
    std::vector<std::string> found;
    for (Value each : *value.as_array()) check_name_pattern(found.emplace_back(text(each)));
    return found;
  }

  [[nodiscard]] std::string file(Value value) const { return beside(text(value)); }
  [[nodiscard]] std::string beside(const std::string& name) const {
    return std::filesystem::path(path_).parent_path() / name;
  }

  std::string path_;
};

}  // namespace

void Config::check() const {
  const auto check_one = [this](const std::string& name, const std::string& value, const auto& test) {
    try {
      if (!value.empty()) test();
    } catch (const Error& why) {
      if (!places.contains(name)) throw;
      throw why.reworded(concat(places.at(name), ": ", name, ": ", why.what()), false);
    }
  };
  check_one("key", broker.key, [this] { read_secret_key(broker.key); });
  check_one("listen", broker.listen, [this] { return resolve(broker.listen, "listen on"); });
  check_one("http", http, [this] { return resolve(http, "serve HTTP on"); });
  Broker::check(broker);
}

net::IpAddress Config::resolve(const std::string& address, std::string_view verb) const {
  return net::resolve(HostPort::parse(address), broker.insecure || !broker.key.empty(), verb).front();
}

Config read_config(const std::string& path) { return ConfigFile(path).config(); }

}  // namespace askbus::broker
