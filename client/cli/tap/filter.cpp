#include "tap/filter.hpp"

#include <askbus/address.hpp>

#include <algorithm>

#include "names.hpp"
#include "text.hpp"
#include "wire/envelope.hpp"

namespace askbus::cli {
namespace {

bool fits(std::string_view pattern, std::string_view name) {
  return is_pattern(pattern) ? matches(pattern, name) : pattern == name;
}

bool names(std::string_view pattern, Event::Party party) {
  if (!fits(take_segment(pattern), party.env)) return false;
  if (party.path.ends_with('/')) party.path.remove_suffix(1);  // Or a `*` would match the nothing after it.
  while (!pattern.empty()) {
    if (party.path.empty() || !fits(take_segment(pattern), take_segment(party.path))) return false;
  }
  return true;
}

template <class Test>
bool any(const std::vector<std::string>& entries, const Test& test) {
  return entries.empty() || std::ranges::any_of(entries, test);
}

}  // namespace

bool Filter::passes(const Event& event) const {
  if (slower_than &&
      (!event.latency_us || *event.latency_us <= static_cast<std::uint64_t>(slower_than->count() / 1000)))
    return false;
  return any(kinds, [&](const auto& kind) { return kind == event.kind; }) &&
         any(traces, [&](const auto& trace) { return trace == event.trace(); }) &&
         any(types, [&](const auto& type) { return fits(type, event.type); }) &&
         any(from, [&](const auto& party) { return names(party, event.from); }) &&
         any(to, [&](const auto& party) { return names(party, event.to); }) &&
         any(with, [&](const auto& party) { return names(party, event.from) || names(party, event.to); });
}

std::string Filter::parse_party(std::string_view text) {
  if (text.starts_with("cluster://"))
    throw Error(ErrorCode::invalid_argument, "a message names a service's member, not the service. Name its env");
  if (const auto scheme = text.find("://"); scheme != std::string_view::npos) text.remove_prefix(scheme + 3);
  const std::string_view host = text.substr(0, text.find('/'));
  const std::string_view env = host.empty() && !text.empty() ? "*" : host.substr(0, host.find('@'));
  const std::string_view path = text.substr(host.size());
  check_name("env", env, "#");
  return concat(env, path.size() > 1 ? Uri::parse(path).path : "");
}

std::string Filter::parse_type(std::string_view text) { return check_name("type", text, ""), std::string(text); }

std::string Filter::parse_trace(std::string_view text) {
  std::string trace(Event::trace_in(text));
  if (trace.size() != 32 || trace.find_first_not_of("0123456789abcdefABCDEF") != std::string::npos)
    throw Error(ErrorCode::invalid_argument,
                concat(quote(text), " is neither a trace's 32 hexadecimal digits nor a traceparent"));
  for (char& digit : trace) digit = static_cast<char>(std::tolower(digit));
  return trace;
}

std::string Filter::parse_kind(std::string_view text) {
  std::string known;
  using enum wire::Kind;
  for (const wire::Kind kind :
       {send, ask, reply, error, cancel, dead_letter, watch, stop, pause, resume, item, end, drop}) {
    if (text == to_string(kind)) return std::string(text);
    known += concat(known.empty() ? "" : ", ", to_string(kind));
  }
  throw Error(ErrorCode::invalid_argument, concat("there is no kind ", quote(text), ", only ", known));
}

}  // namespace askbus::cli
