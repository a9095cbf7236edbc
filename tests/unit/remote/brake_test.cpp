#include "net/brake.hpp"

#include <gtest/gtest.h>

#include <thread>

namespace askbus::net::brake_test {
namespace {

TEST(ABrake, ParksTheIoThreadHoweverSoonAfterItsRelease) {
  IoThread io_thread;
  zmq::context_t context;
  Brake brake(io_thread);
  brake.prepare(context);
  for (int round = 0; round < 20'000; ++round) {
    Brake::Hold hold(brake);
    hold.apply_and_wait();
    hold.release();
    while (io_thread.parking() != IoThread::Parking::no) std::this_thread::yield();
    // So that the next comes at every point of libzmq's cleaning up after the last.
    const TimePoint until = std::chrono::steady_clock::now() + std::chrono::nanoseconds(round % 400 * 50);
    while (std::chrono::steady_clock::now() < until) {
    }
  }
  Brake::Hold last(brake);
  last.apply_and_wait();
  EXPECT_EQ(io_thread.parking(), IoThread::Parking::parked);
}

}  // namespace
}  // namespace askbus::net::brake_test
