// askbus-files-bench [MIB]: a fetch's speed beside a plain TCP copy, and what it does to asks between the same envs.
// Everything runs in this process, over loopback, on files in $TMPDIR.
#include <askbus/askbus.hpp>
#include <askbus/broker.hpp>

#include <arpa/inet.h>
#include <fcntl.h>

#include <charconv>
#include <cstdio>
#include <future>
#include <thread>

#include "net/descriptor.hpp"
#include "support/scratch.hpp"

namespace askbus::test {
namespace {

using Clock = std::chrono::steady_clock;
using net::Descriptor;

double seconds_since(TimePoint start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

template <class Result>
Result check(Result result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

void copy_all(const Descriptor& from, const Descriptor& to) {
  std::vector<char> buffer(256 * kib);
  while (const ssize_t count = check(read(from.get(), buffer.data(), buffer.size()), "read")) {
    for (ssize_t done = 0; done < count;) done += check(write(to.get(), buffer.data() + done, count - done), "write");
  }
}

/// As netcat would, with no hash. It ends with an fsync, as a fetch does.
void copy_over_tcp(const std::string& from, const std::string& to) {
  const Descriptor listener(socket(AF_INET, SOCK_STREAM, 0), "socket");
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t length = sizeof address;
  check(bind(listener.get(), generic, length), "bind");
  check(listen(listener.get(), 1), "listen");
  check(getsockname(listener.get(), generic, &length), "getsockname");
  auto sender = std::async(std::launch::async, [&] {
    const Descriptor connection(socket(AF_INET, SOCK_STREAM, 0), "socket");
    check(connect(connection.get(), generic, length), "connect");
    copy_all({open(from.c_str(), O_RDONLY), "open"}, connection);
  });
  const Descriptor file(open(to.c_str(), O_WRONLY | O_CREAT, 0600), "open");
  copy_all({accept(listener.get(), nullptr, nullptr), "accept"}, file);
  check(fsync(file.get()), "fsync");
  sender.get();
}

struct Echo : RpcEndpoint {
  using Handles = Messages<std::string>;
  static std::string receive_and_reply(std::string text) { return text; }
};

/// Asks about once a millisecond until `enough` says so, and prints the round trips' count and percentiles.
void measure_asks(const RpcEndpointRef& echo, const std::function<bool(std::size_t asks)>& enough) {
  std::vector<double> times;
  do {
    const TimePoint start = Clock::now();
    echo.ask(std::string(64, 'x')).get();
    times.push_back(1000 * seconds_since(start));
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  } while (!enough(times.size()));
  std::ranges::sort(times);
  std::printf("%6zu asks, p50 %.2f ms, p99 %.2f ms, max %.2f ms\n", times.size(), times[times.size() / 2],
              times[times.size() * 99 / 100], times.back());
}

void measure_speed(const char* what, std::size_t mebibytes, const std::string& copy,
                   const std::function<void()>& make) {
  const TimePoint start = Clock::now();
  make();
  std::printf("%-26s %6.0f MiB/s\n", what, static_cast<double>(mebibytes) / seconds_since(start));
  if (std::filesystem::file_size(copy) != mebibytes * mib) throw std::runtime_error("the copy has the wrong size");
  std::filesystem::remove(copy);
}

void measure_route(const char* name, const EnvOptions& server_options, const Scratch& scratch, std::size_t mebibytes) {
  RpcEnv server(server_options);
  RpcEnv client({.brokers = server_options.brokers});
  const std::string uri = server.file_server().add_file(scratch / "original");
  const RpcEndpointRef echo = client.setup_endpoint_ref(server.setup_endpoint<Echo>("echo").uri());
  const std::string copy = scratch / "copy";
  measure_speed(name, mebibytes, copy, [&] { client.fetch_file(uri, copy); });

  std::printf("%-26s ", "  asks alone");
  measure_asks(echo, [](std::size_t asks) { return asks == 1000; });
  std::printf("%-26s ", "  asks during a fetch");
  const auto fetch = client.async_fetch_file(uri, copy);
  measure_asks(echo, [&](std::size_t) { return fetch.ready(); });
  fetch.get();
  std::filesystem::remove(copy);
}

void run(std::size_t mebibytes) {
  const Scratch scratch;
  scratch.write_noise("original", mebibytes);
  check(fsync(Descriptor(open((scratch / "original").c_str(), O_RDONLY), "open").get()), "fsync");
  measure_speed("plain TCP copy", mebibytes, scratch / "copy",
                [&] { copy_over_tcp(scratch / "original", scratch / "copy"); });
  measure_route("fetch, direct", {.listen = "127.0.0.1:0", .shortcuts = false}, scratch, mebibytes);
  const Broker broker({.listen = "127.0.0.1:0"});
  measure_route("fetch, through a broker", {.brokers = {broker.address()}, .shortcuts = false}, scratch, mebibytes);
}

}  // namespace
}  // namespace askbus::test

int main(int argc, char** argv) try {
  const std::string_view size = argc > 1 ? argv[1] : "2048";
  std::size_t mebibytes = 0;
  if (argc > 2 || std::from_chars(size.begin(), size.end(), mebibytes).ptr != size.end() || mebibytes == 0) {
    std::fputs("usage: askbus-files-bench [MIB]\n", stderr);
    return 2;
  }
  askbus::test::run(mebibytes);
} catch (const std::exception& error) {
  std::fprintf(stderr, "askbus-files-bench: %s\n", error.what());
  return 1;
}
