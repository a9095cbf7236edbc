#pragma once

#include <map>
#include <span>
#include <unordered_map>

#include "ask/latency/sampler.hpp"
#include "ask/latency/series.hpp"

namespace askbus::detail {

struct EndpointClass;
struct Payload;

/// One endpoint class in one env.
struct ClassLatencies {
  struct Handler {
    alignas(64) Sampler sampler;
    LatencySeries* series = nullptr;
  };

  std::string compilers_name;
  std::string name;
  bool takes_any_type = false;
  std::vector<Handler> handlers;  ///< In the order of the class's own.
  LatencySeries* callbacks = nullptr;
  LatencySeries* timers = nullptr;
};

/// An env's latencies. Their number follows its code, and not its endpoints or its peers. What it hands out lasts as
/// long as it does. Any thread may call it.
class Latencies {
 public:
  ClassLatencies& of(const EndpointClass& endpoint_class);

  /// `caller` is null for a thread that is no endpoint's.
  AtomicHistogram& wait_for(const ClassLatencies* caller, const Payload& ask);

  /// Those that have measured anything.
  [[nodiscard]] std::vector<Inspection::Latency> read(TimePoint now) const;

 private:
  LatencySeries& series(std::string_view endpoint_class, std::string_view type);

  mutable std::mutex mutex_;
  std::map<std::string, std::map<std::string, LatencySeries, std::less<>>, std::less<>> series_;
  std::unordered_multimap<const EndpointClass*, ClassLatencies> classes_;
  std::size_t raw_types_ = 0;
};

}  // namespace askbus::detail
