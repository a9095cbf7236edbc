#include <askbus/address.hpp>
#include <askbus/broker.hpp>
#include <askbus/error.hpp>

#include <CLI/CLI.hpp>

#include <malloc.h>
#include <sys/resource.h>

#include <csignal>
#include <iostream>

namespace {

/// Each env takes a descriptor, and the usual soft limit is 1,024.
void raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

void serve(const askbus::BrokerOptions& options) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);  // Before any thread starts, so that they all inherit it.
  std::signal(SIGPIPE, SIG_IGN);                  // A log that nobody reads must not end the broker.
  raise_descriptor_limit();

  const askbus::Broker broker(options);
  std::cerr << "ready " + broker.address() + "\n";
  // The allocator would otherwise keep for good what the largest crowd of envs once needed.
  const timespec between_trims{.tv_sec = 5, .tv_nsec = 0};
  while (sigtimedwait(&signals, nullptr, &between_trims) < 0) malloc_trim(0);
}

}  // namespace

int main(int argc, char** argv) try {
  askbus::BrokerOptions options;
  bool verbose = false;
  CLI::App app("Forwards messages between askbus envs. On SIGTERM or Ctrl-C it tells them to move, and exits.",
               "askbus-broker");
  app.add_option("--listen", options.listen, "Where to listen; port 0 picks a free one")
      ->type_name("HOST:PORT")
      ->capture_default_str()
      ->check([](const std::string& text) {
        try {
          askbus::HostPort::parse(text);
          return std::string();
        } catch (const askbus::Error& error) {
          return std::string(error.what());
        }
      });
  app.add_flag("--insecure", options.insecure,
               "Allow an address beyond loopback, with no encryption or authentication");
  app.add_flag("--verbose", verbose, "Log each link that opens or ends");
  app.set_version_flag("--version", "askbus-broker " ASKBUS_VERSION);
  app.footer("Example: askbus-broker --listen 127.0.0.1:7451");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  options.log = askbus::log_to_stderr("askbus-broker", verbose ? askbus::LogLevel::info : askbus::LogLevel::warning);
  serve(options);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "askbus-broker: " << askbus::printable(error.what()) << '\n';
  return 1;
}
