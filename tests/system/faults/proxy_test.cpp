// The figures for slow and long links are only as good as the proxy that stands in for them.
#include <netinet/in.h>
#include <sys/socket.h>

#include <bit>

#include "cluster.hpp"
#include "net/descriptor.hpp"
#include "support/scratch.hpp"
#include "text.hpp"

namespace askbus::test::faults::proxy_test {
namespace {

constexpr TimePoint start(1h);

TEST(ABottleneck, SendsPacketsOneAfterAnotherAndDelaysEach) {
  Bottleneck link;
  link.reshape({.megabits = 8, .delay = 50ms});
  EXPECT_EQ(link.schedule(1000, start).arrives, start + 51ms);
  EXPECT_EQ(link.schedule(2000, start).arrives, start + 53ms);
  EXPECT_EQ(link.schedule(1000, start + 1s).arrives, start + 1051ms);
}

TEST(ABottleneck, AdmitsAPacketOnceItsBufferHasRoom) {
  Bottleneck link;
  link.reshape({.megabits = 8, .buffer = 10ms});
  EXPECT_EQ(link.schedule(10'000, start).admitted, start);
  EXPECT_EQ(link.schedule(3000, start).admitted, start + 3ms);
}

TEST(ABottleneck, HasJitterThatKeepsOrderAndFollowsItsSeed) {
  const auto arrivals = [](std::uint32_t seed) {
    Bottleneck link;
    link.reshape({.jitter = 10ms, .seed = seed});
    std::vector<TimePoint> times;
    for (TimePoint sent = start; sent < start + 100ms; sent += 1ms) {
      times.push_back(link.schedule(0, sent).arrives);
      EXPECT_LE(times.back(), sent + 10ms);
    }
    return times;
  };
  EXPECT_TRUE(std::ranges::is_sorted(arrivals(1)));
  EXPECT_EQ(arrivals(1), arrivals(1));
  EXPECT_NE(arrivals(1), arrivals(2));
}

class FaultsOfTheProxy : public testing::Test {
 protected:
  /// Sends plain TCP for as long as the link should need `time` to carry, and expects it all to arrive unchanged.
  void fill(const Shape& shape, std::size_t connections, Duration time) {
    Proxy proxy(shape);
    proxy.forward_to(listen());
    const std::size_t blocks = 1 + (shape.bytes_in(time) / connections / block_.size());
    const TimePoint began = now();
    std::vector<std::jthread> ends;
    while (ends.size() < 2 * connections) {
      ends.emplace_back([&] { write(net::Descriptor(connect_to(proxy.address()), "connect"), blocks); });
      ends.emplace_back([&] { read(net::Descriptor(accept(listener_.get(), nullptr, nullptr), "accept"), blocks); });
    }
    ends.clear();
    const std::size_t bytes = connections * blocks * block_.size();
    EXPECT_EQ(proxy.bytes_carried(), bytes);
    figure_share("share of the link", ratio(shape.time_for(bytes), now() - began - shape.delay), 0.9, 1);
  }

 private:
  std::string listen() {
    auto bound = std::bit_cast<sockaddr>(sockaddr_in{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}});
    socklen_t size = sizeof bound;
    EXPECT_EQ(bind(listener_.get(), &bound, size), 0);
    EXPECT_EQ(::listen(listener_.get(), SOMAXCONN), 0);
    EXPECT_EQ(getsockname(listener_.get(), &bound, &size), 0);
    return concat("127.0.0.1:", ntohs(std::bit_cast<sockaddr_in>(bound).sin_port));
  }

  void write(const net::Descriptor& socket, std::size_t blocks) const {
    while (blocks-- > 0) ASSERT_EQ(send(socket.get(), block_.data(), block_.size(), MSG_NOSIGNAL), block_.size());
  }

  void read(const net::Descriptor& socket, std::size_t blocks) const {
    std::string block = block_;
    while (blocks-- > 0) {
      ASSERT_EQ(recv(socket.get(), block.data(), block.size(), MSG_WAITALL), block.size());
      ASSERT_TRUE(block == block_);
    }
    EXPECT_EQ(recv(socket.get(), block.data(), 1, 0), 0);
  }

  net::Descriptor listener_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket"};
  std::string block_ = noise(50'021);
};

TEST_F(FaultsOfTheProxy, PlainTcpFillsAFastAndLongLink) {
  fill({.megabits = 800, .delay = 50ms, .jitter = 5ms}, 1, short_or_full(100ms, 5000ms));
}

TEST_F(FaultsOfTheProxy, ConnectionsShareTheRateOfASlowLink) {
  fill({.megabits = 10}, 8, short_or_full(100ms, 5000ms));
}

}  // namespace
}  // namespace askbus::test::faults::proxy_test
