#include "net/tap_point.hpp"

namespace askbus::net {
namespace {

wire::Buffer make_record(std::uint64_t number, std::string_view frame) {
  const auto now = std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
  return wire::encode_frame(wire::TapRecord{.number = number, .time_us = static_cast<std::uint64_t>(now)}, frame);
}

/// A record on its way to one tap. It counts as unsent until libzmq lets go of it.
class Loan {
 public:
  Loan(std::shared_ptr<const wire::Buffer> record, std::shared_ptr<std::atomic<std::size_t>> unsent)
      : record_(std::move(record)), unsent_(std::move(unsent)) {
    *unsent_ += record_->size();
    size_ = record_->size();
  }
  ~Loan() {
    const std::size_t size = size_;
    *unsent_ -= size;
  }
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;

  static zmq::message_t lend(const std::shared_ptr<const wire::Buffer>& record,
                             std::shared_ptr<std::atomic<std::size_t>> unsent) {
    const std::string_view bytes = record->view();
    auto loan = std::make_unique<Loan>(record, std::move(unsent));
    const auto give_back = [](void*, void* lent) { std::unique_ptr<Loan>(static_cast<Loan*>(lent)).reset(); };
    // NOLINTNEXTLINE(*-const-cast): libzmq only reads it
    return {const_cast<char*>(bytes.data()), bytes.size(), give_back, loan.release()};
  }

 private:
  std::shared_ptr<const wire::Buffer> record_;
  std::shared_ptr<std::atomic<std::size_t>> unsent_;

  // Written last and read first, which orders the hand-over to libzmq's I/O thread where ThreadSanitizer can see it.
  std::atomic<std::size_t> size_;
};

}  // namespace

void TapPoint::attach(const std::string& connection) {
  taps_[connection] = std::make_shared<std::atomic<std::size_t>>(0);
  meter_.taps.set(taps_.size());
  tell_count(connection);
}

void TapPoint::detach(const std::string& connection) {
  taps_.erase(connection);
  meter_.taps.set(taps_.size());
}

void TapPoint::tell_count(const std::string& connection) {
  router_.send(connection, zmq::message_t(make_record(count_, {}).view()), Lane::of("tap"));
}

void TapPoint::copy_to_taps(std::string_view frame) {
  std::shared_ptr<const wire::Buffer> record;
  for (const auto& [connection, unsent] : taps_) {
    if (*unsent >= max_unsent) {
      ++meter_.tap_frames_missed;
      continue;
    }
    if (!record) record = std::make_shared<wire::Buffer>(make_record(count_, frame));
    router_.send(connection, Loan::lend(record, unsent), Lane::of("tap", Worth::tapped));
  }
}

}  // namespace askbus::net
