// Addresses and URIs are refused or have one normal form, patterns match as a plain matcher says, and no pattern that a
// permit allows reaches further than the permit does.
#include <askbus/address.hpp>
#include <askbus/limits.hpp>

#include <vector>

#include "choices.hpp"
#include "fuzz.hpp"
#include "keys/rules.hpp"
#include "names.hpp"
#include "text.hpp"

namespace askbus::fuzz {
namespace {

/// Nothing if it is not UTF-8, or is too long for a name.
std::optional<std::vector<std::string_view>> characters_of(std::string_view text) {
  if (text.size() > max_name_length) return std::nullopt;
  std::vector<std::string_view> characters;
  for (std::size_t length = 0; (length = utf8_length(text)) > 0; text.remove_prefix(length))
    characters.push_back(text.substr(0, length));
  return text.empty() ? std::optional(characters) : std::nullopt;
}

/// The textbook table: `fits[i]` says whether the pattern so far matches the first i characters.
std::optional<bool> plainly_matches(std::string_view pattern, std::string_view name) {
  const auto symbols = characters_of(pattern);
  const auto characters = characters_of(name);
  if (!symbols || !characters) return std::nullopt;
  std::string fits(characters->size() + 1, 0);
  fits[0] = 1;
  for (const std::string_view symbol : *symbols) {
    const std::string before = fits;
    fits[0] = symbol == "*" ? before[0] : '\0';
    for (std::size_t i = 1; i < fits.size(); ++i) {
      const bool same = symbol == "?" || symbol == (*characters)[i - 1];
      fits[i] = symbol == "*" ? std::max(before[i], fits[i - 1]) : (same ? before[i - 1] : '\0');
    }
  }
  return fits.back() != 0;
}

void try_patterns(Choices& choose) {
  const auto make = [&] { return choose.phrase({"a", "b", ".", "*", "?", "é", "è", "€", "𝄞"}); };
  const std::string rule = make();
  const std::string pattern = make();
  const std::string name = make();
  const bool matched = matches(pattern, name);
  const std::optional<bool> expected = plainly_matches(pattern, name);
  if (!expected) return;
  require(matched == *expected, "both matchers agree");

  const Rights rights(std::make_shared<Permit>(Permit{.name = "key", .topics = {rule}}));
  const std::optional<bool> granted = plainly_matches(rule, name);
  if (!granted || is_pattern(name)) return;
  require(rights.may_subscribe_to(name) == *granted, "a permit grants the names that fit it");
  require(*granted || !matched || !rights.may_subscribe_to(pattern), "a permit grants no pattern wider than itself");
}

void try_address(const std::string& text) {
  const auto address = unless_refused([&] { return HostPort::parse(text); }, ErrorCode::invalid_argument);
  if (!address) return;
  require(!address->host.empty() && address->host.size() <= max_name_length, "a host has a name's length");
  require(address->host.find_first_of("/;@[] ") == std::string::npos && printable(text) == text,
          "a host holds nothing that means something else to ZeroMQ or in a URI");
  require(std::stoul(text.substr(text.rfind(':') + 1)) == address->port, "a port does not wrap around");
  require(HostPort::parse(address->to_string()) == *address, "an address reads back unchanged");
}

void try_uri(const std::string& text, std::string_view base) {
  const auto uri = unless_refused([&] { return Uri::parse(text, base); }, ErrorCode::invalid_argument);
  if (!text.ends_with('/')) {
    require(unless_refused([&] { return Uri::parse(text + "/", base); }, ErrorCode::invalid_argument) == uri,
            "a final slash changes nothing");
  }
  if (!uri) return;
  require(uri->path.starts_with('/') && uri->path.size() <= max_path_length, "a path is absolute and bounded");
  for (std::string_view path = uri->path; !path.empty();) {
    const std::string_view segment = take_segment(path);
    require(!segment.empty() && segment != "." && segment != ".." && segment.size() <= max_name_length,
            "a path has only names and patterns in it");
  }
  const std::string normal = uri->to_string();
  require(is_pattern(uri->path) || printable(normal) == normal, "the URI of one endpoint is safe to show");
  require(Uri::parse(normal) == *uri, "a URI reads back unchanged");
}

}  // namespace

void try_input(std::string_view input) {
  constexpr std::array schemes{"", "askbus://", "askbus.tcp://", "askbus.tcp://e@h:1", "cluster://"};
  Choices choose(input);
  const std::string_view base = choose.flag() ? "/user/a" : "";
  switch (choose.below(5)) {
    case 0: return try_patterns(choose);
    case 1: return try_address(std::string(choose.rest()));
    case 2: return try_address(choose.phrase({"h", "127.0.0.1", "[", "]", "::1", ":", "*", "%", "0", "65535"}));
    case 3: return try_uri(std::string(choose.rest()), base);
    default:
      const std::string scheme = choose.one_of(schemes);
      return try_uri(
          scheme + choose.phrase({"e", "/", "/user", "/..", "/.", "@", "h:1", "[::1]:2", "*", "?", "#", "é"}), base);
  }
}

}  // namespace askbus::fuzz
