#include "web/site.hpp"

#include <charconv>
#include <sstream>

#include "arguments/values.hpp"
#include "json/json_of.hpp"
#include "web/page_files.hpp"
#include "web/waterfall.hpp"

namespace askbus::cli {
namespace {

http::Page as_data(std::string json) { return {200, std::move(json), "application/json"}; }

http::Page page_file(std::string_view name) {
  const auto found = page_files().find(name);
  if (found == page_files().end()) return {404, "There is no such page.\n"};
  const char* type = name.ends_with(".js") ? "text/javascript; charset=utf-8" : "text/html; charset=utf-8";
  if (name.ends_with(".css")) type = "text/css; charset=utf-8";
  if (name.ends_with(".svg")) type = "image/svg+xml";
  return {200, std::string(found->second), type};
}

std::uint64_t number_in(std::string_view text) {
  std::uint64_t number = 0;
  std::from_chars(text.begin(), text.end(), number);
  return number;
}

/// Each parameter is one of the tap's options, with spaces between its values.
Filter filter_in(const http::Request& request) {
  Filter filter;
  const auto add = [&request](const char* name, std::vector<std::string>& entries, auto parse) {
    std::istringstream words{std::string(request.parameter(name))};
    for (std::string word; words >> word;) entries.push_back(parse(word));
  };
  add("from", filter.from, Filter::parse_party);
  add("to", filter.to, Filter::parse_party);
  add("with", filter.with, Filter::parse_party);
  add("type", filter.types, Filter::parse_type);
  add("kind", filter.kinds, Filter::parse_kind);
  add("trace", filter.traces, Filter::parse_trace);
  if (const std::string time(request.parameter("slower")); !time.empty()) filter.slower_than = parse_time(time);
  return filter;
}

}  // namespace

http::HttpServer::Site Site::for_server() {
  return {.answer = [this](const http::Request& request) { return answer(request); },
          .headers = {{"Content-Security-Policy",
                       "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
                       "require-trusted-types-for 'script'"},
                      {"Cache-Control", "no-store"},
                      {"Referrer-Policy", "no-referrer"},
                      {"X-Content-Type-Options", "nosniff"}},
          .max_connections = 64,
          .max_request_time = std::chrono::seconds(10)};
}

Site::Attention Site::attention() const {
  const std::scoped_lock lock(mutex_);
  return attention_;
}

http::Page Site::answer(const http::Request& request) {
  std::string_view path;
  if (std::optional<http::Page> refusal = access_.refusal(request, path)) return std::move(*refusal);
  if (path == "/metrics") return {200, board_.metrics()};
  if (path == "/api/overview") {
    attend_to(std::string(request.parameter("env")));
    return as_data(board_.overview());
  }
  if (path == "/api/env") return as_data(board_.detail(std::string(request.parameter("name"))).value_or("null"));
  if (path == "/api/messages") return list(request);
  if (path == "/api/pause") {
    if (tapper_ != nullptr) tapper_->stop();
    return as_data("null");
  }
  if (path == "/api/waterfall") {
    const std::uint64_t number = number_in(request.parameter("number"));
    return as_data(json_of(log_.read([number](const auto& log) { return waterfall_of(log, number); })));
  }
  if (!path.starts_with('/')) return {404, "The page's URL ends in a slash.\n"};
  return page_file(path == "/" ? "index.html" : path.substr(1));
}

http::Page Site::list(const http::Request& request) {
  Filter filter;
  try {
    filter = filter_in(request);
  } catch (const std::exception& why) {
    return {400, printable(why.what())};
  }
  const bool is_live = tapper_ != nullptr;
  const bool is_attached = is_live && request.parameter("paused").empty() && tapper_->keep_on();
  const std::uint64_t from = number_in(request.parameter("next"));
  MessageList list = log_.read([&](const auto& log) { return list_messages(log, filter, from, is_live); });
  list.is_attached = is_attached;
  return as_data(json_of(list));
}

void Site::attend_to(std::string env) {
  const std::scoped_lock lock(mutex_);
  attention_ = {std::chrono::steady_clock::now(), std::move(env)};
}

}  // namespace askbus::cli
