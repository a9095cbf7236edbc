#include "ask/latency/latencies.hpp"

#include <askbus/detail/endpoint_class.hpp>

namespace askbus::detail {
namespace {

/// Of asks that are made by name, whose names may be anybody's choice.
constexpr std::size_t most_raw_types = 64;

std::string without_unnamed_namespaces(std::string_view name) {
  std::string plain(name);
  for (const std::string_view noise : {"{anonymous}::", "(anonymous namespace)::"}) {
    for (std::size_t at = plain.find(noise); at != std::string::npos; at = plain.find(noise))
      plain.erase(at, noise.size());
  }
  return plain;
}

}  // namespace

// A plugin's class can take the address of one that has been unloaded.
ClassLatencies& Latencies::of(const EndpointClass& endpoint_class) {
  const std::scoped_lock lock(mutex_);
  for (auto [each, last] = classes_.equal_range(&endpoint_class); each != last; ++each) {
    ClassLatencies& known = each->second;
    if (known.compilers_name == endpoint_class.name && known.handlers.size() == endpoint_class.handlers.size())
      return known;
  }
  ClassLatencies added{.compilers_name = std::string(endpoint_class.name),
                       .name = without_unnamed_namespaces(endpoint_class.name),
                       .handlers = std::vector<ClassLatencies::Handler>(endpoint_class.handlers.size())};
  for (std::size_t index = 0; index < added.handlers.size(); ++index) {
    const Type* const type = endpoint_class.handlers[index].type;
    added.takes_any_type = added.takes_any_type || type == nullptr;
    added.handlers[index].series = &series(added.name, type != nullptr ? without_unnamed_namespaces(type->name) : "*");
  }
  added.callbacks = &series(added.name, "(callback)");
  added.timers = &series(added.name, "(timer)");
  return classes_.emplace(&endpoint_class, std::move(added))->second;
}

AtomicHistogram& Latencies::wait_for(const ClassLatencies* caller, const Payload& ask) {
  const std::string_view its_class = caller != nullptr ? caller->name : std::string_view();
  const bool is_raw = ask.type == nullptr;
  const bool is_local = !is_raw && ask.type->encode == nullptr;
  const std::string local_name = is_local ? without_unnamed_namespaces(ask.name) : "";
  const std::scoped_lock lock(mutex_);
  if (!is_raw) return series(its_class, is_local ? local_name : ask.name).wait;
  if ((caller != nullptr && caller->takes_any_type) || ask.name.size() > max_name_length)
    return series(its_class, "*").wait;
  const auto types = series_.find(its_class);
  const bool is_known = types != series_.end() && types->second.contains(ask.name);
  return series(its_class, is_known || raw_types_++ < most_raw_types ? ask.name : "*").wait;
}

std::vector<Inspection::Latency> Latencies::read(TimePoint now) const {
  std::vector<std::tuple<const std::string&, const std::string&, const LatencySeries&>> all;
  std::unique_lock lock(mutex_);
  for (const auto& [endpoint_class, types] : series_) {
    for (const auto& [type, each] : types) all.emplace_back(endpoint_class, type, each);
  }
  lock.unlock();

  std::vector<Inspection::Latency> found;
  for (const auto& [endpoint_class, type, each] : all) {
    Inspection::Latency read{endpoint_class,        type, each.inbox.read(), each.handler.read(), each.wait.read(),
                             each.slowest.read(now)};
    if (!read.inbox.counts.empty() || !read.handler.counts.empty() || !read.wait.counts.empty() || read.slowest)
      found.push_back(std::move(read));
  }
  return found;
}

LatencySeries& Latencies::series(std::string_view endpoint_class, std::string_view type) {
  const auto entry = [](auto& table, std::string_view key) -> auto& {
    const auto found = table.find(key);
    return found != table.end() ? found->second : table[std::string(key)];
  };
  return entry(entry(series_, endpoint_class), type);
}

}  // namespace askbus::detail
