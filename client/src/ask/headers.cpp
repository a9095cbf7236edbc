#include "ask/headers.hpp"

#include <algorithm>

#include "text.hpp"
#include "wire/headers.hpp"

namespace askbus::detail {
namespace {

char to_lower(char letter) { return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter; }

bool is_same_name(std::string_view one, std::string_view other) {
  return std::ranges::equal(one, other, {}, to_lower, to_lower);
}

std::string encode_within_limits(const std::vector<wire::NamedValue>& headers) try {
  std::string encoded = wire::encode_headers(headers);
  wire::check_headers(encoded);
  return encoded;
} catch (const Error& why) {
  throw Error(ErrorCode::invalid_argument, why.what());
}

}  // namespace

std::shared_ptr<Headers> Headers::of(const wire::Envelope& envelope) {
  if (envelope.traceparent.empty() && envelope.headers.empty() && envelope.sender.empty() &&
      envelope.retained.version == 0)
    return nullptr;
  auto headers = std::make_shared<Headers>(Headers{.others = std::string(envelope.headers),
                                                   .encoded_sender = std::string(envelope.sender),
                                                   .retained = envelope.retained});
  if (!envelope.traceparent.empty()) headers->traceparent = envelope.traceparent;
  return headers;
}

std::optional<std::string_view> Headers::find(std::string_view name) const {
  if (is_same_name(name, wire::trace_header)) return traceparent;
  std::optional<std::string_view> found;
  wire::for_each_header(others, [&](const wire::NamedValue& header) {
    if (!found && is_same_name(header.name, name)) found = header.value;
  });
  return found;
}

void Headers::set(std::string_view name, std::string_view value) {
  check_header_name(name);
  if (is_same_name(name, wire::trace_header)) {
    if (value.size() > max_name_length)
      throw Error(ErrorCode::invalid_argument, concat("a traceparent is at most ", max_name_length, " bytes"));
    traceparent = value;
    return;
  }
  std::vector<wire::NamedValue> all;
  wire::for_each_header(others, [&](const wire::NamedValue& header) {
    if (!is_same_name(header.name, name)) all.push_back(header);
  });
  std::string lower(name);
  std::ranges::transform(lower, lower.begin(), to_lower);
  all.push_back({lower, value});
  others = encode_within_limits(all);
}

void Headers::add_from(const Headers& other, const std::function<bool(std::string_view name)>& wanted) {
  if (!traceparent) traceparent = other.traceparent;
  std::vector<wire::NamedValue> all;
  wire::for_each_header(other.others, [&](const wire::NamedValue& header) {
    if (wanted(header.name) && !find(header.name)) all.push_back(header);
  });
  if (all.empty()) return;
  wire::for_each_header(others, [&](const wire::NamedValue& header) { all.push_back(header); });
  others = encode_within_limits(all);
}

void Headers::write_to(wire::Envelope& envelope) const {
  if (traceparent) envelope.traceparent = *traceparent;
  envelope.headers = others;
  envelope.sender = encoded_sender;
  envelope.retained = retained;
}

std::shared_ptr<const Headers> inherit(const std::shared_ptr<const Headers>& own,
                                       const std::shared_ptr<const Headers>& handled, const EnvOptions& options) {
  const auto is_inherited = [&options](std::string_view name) {
    const auto is_it = [name](std::string_view listed) { return is_same_name(name, listed); };
    return wire::is_trace_header(name) || std::ranges::any_of(options.inherited_headers, is_it);
  };
  bool any = handled->traceparent.has_value();
  bool all = handled->encoded_sender.empty() && handled->retained.version == 0;
  wire::for_each_header(handled->others, [&](const wire::NamedValue& header) {
    const bool inherited = is_inherited(header.name);
    any = any || inherited;
    all = all && inherited;
  });
  if (!any) return own;
  if (all && !own) return handled;
  const auto merged = std::make_shared<Headers>(own ? *own : Headers());
  merged->add_from(*handled, is_inherited);
  return merged;
}

void check_header_name(std::string_view name) {
  const auto is_allowed = [](char each) {
    return (to_lower(each) >= 'a' && to_lower(each) <= 'z') || (each >= '0' && each <= '9') || each == '-' ||
           each == '_' || each == '.';
  };
  if (!name.empty() && name.size() <= max_header_name_length && std::ranges::all_of(name, is_allowed)) return;
  throw Error(ErrorCode::invalid_argument, concat("a header's name is from 1 to ", max_header_name_length,
                                                  " letters, digits and -_. and ", quote(name), " is not"));
}

}  // namespace askbus::detail
