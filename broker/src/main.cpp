#include <askbus/error.hpp>

#include <malloc.h>
#include <unistd.h>

#include <csignal>
#include <iostream>

#include "flags.hpp"
#include "http/http_server.hpp"
#include "metrics.hpp"
#include "text.hpp"

namespace askbus::broker {
namespace {

void check(const Config& config) {
  config.check();
  std::cerr << "askbus-broker: the settings and keys are good\n";
}

http::HttpServer::Site pages(const Config& config, const Broker& broker, const Logger& logger) {
  using http::Page;
  return {[&](const http::Request& request) {
    if (request.only_reads() && request.path == "/healthz")
      return broker.responsive() ? Page{200, "ok\n"} : Page{503, "stuck\n"};
    if (request.only_reads() && request.path == "/metrics")
      return Page{200, metrics_page(config.broker.cluster, broker.stats(), logger.dropped_lines())};
    return Page{404, "GET /healthz or /metrics\n"};
  }};
}

void reload(Broker& broker, const Flags& flags, const Log& log) try {
  const std::vector<Permit> permits = flags.config().broker.permits;
  broker.set_permits(permits);
  log.info("reloaded the permits, of which there are ", permits.size());
} catch (const std::exception& error) {
  log.error("the old permits stay in force: ", error.what());
}

/// Until it has freed a block as large as this, glibc gives the memory of libzmq's frames back to the kernel after each
/// burst, and takes a page fault for every 4 KiB of the next. Unlike mallopt, this lets it adapt to larger ones still.
void teach_malloc_to_keep_frames() {
  void* volatile block = std::malloc(4 * mib);
  std::free(block);
}

void serve(const Flags& flags) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int each : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&signals, each);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);  // Before any thread starts, so that they all inherit it.
  std::signal(SIGPIPE, SIG_IGN);                  // A log that nobody reads must not end the broker.
  raise_descriptor_limit();
  teach_malloc_to_keep_frames();

  Config config = flags.config();
  config.check();
  const Logger logger(config.log_level, config.log_format);
  const Log log(config.broker.log = logger.sink());
  Broker broker(config.broker);
  std::optional<http::HttpServer> http;
  if (!config.http.empty()) http.emplace(config.resolve(config.http, "serve HTTP on"), pages(config, broker, logger));
  std::cerr << concat("ready ", broker.address(), "\n", http ? concat("http ", http->address(), "\n") : "");

  const timespec between_trims{.tv_sec = 5, .tv_nsec = 0};
  for (int signal = 0; signal != SIGINT && signal != SIGTERM;
       signal = sigtimedwait(&signals, nullptr, &between_trims)) {
    if (signal == SIGHUP) reload(broker, flags, log);
    malloc_trim(0);  // The allocator would otherwise keep for good what the largest crowd of envs once needed.
  }
  alarm(10);  // A write to a log that nobody empties never returns.
}

}  // namespace
}  // namespace askbus::broker

int main(int argc, char** argv) try {
  askbus::broker::Flags flags;
  if (const std::optional<int> status = flags.parse(argc, argv)) return *status;
  flags.check ? askbus::broker::check(flags.config()) : askbus::broker::serve(flags);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "askbus-broker: " + askbus::printable(error.what()) + "\n";
  return 1;
}
