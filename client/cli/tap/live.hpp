#pragma once

#include <askbus/options.hpp>

#include <stop_token>

#include "tap/sink.hpp"

namespace askbus::cli {

/// Attaches to each of `options.brokers`, and goes on until `stop` or until the sink is done. It calls `on_ready` once
/// it misses nothing more. Throws if the first contact fails.
void tap_live(const EnvOptions& options, Sink& sink, const std::stop_token& stop,
              const std::function<void()>& on_ready);

}  // namespace askbus::cli
