#include "net/zap_handler.hpp"

#include "keys/key_file.hpp"

namespace askbus::net {

ZapHandler::ZapHandler(EventLoop& loop, const GuestList& guests)
    : loop_(loop),
      guests_(guests),
      socket_(loop, {.type = zmq::socket_type::rep,
                     .max_message_size = kib,
                     .ipv6 = false,
                     .read = [this] { return read(); },
                     .events = 0,
                     .on_event = [](int, int) {}}) {
  socket_->bind("inproc://zeromq.zap.01");
}

std::string_view ZapHandler::key_of(zmq::message_t& frame) {
  const char* const user = zmq_msg_gets(frame.handle(), "User-Id");
  return user != nullptr ? user : "";
}

Rights ZapHandler::rights_of(zmq::message_t& frame) const {
  const Rules::Table& permits = loop_.keyring->rules.by_key();
  const auto found = permits.find(key_from_hex(key_of(frame)));
  return Rights(found != permits.end() ? found->second : std::make_shared<Permit>());
}

bool ZapHandler::read() {
  constexpr int requests_a_turn = 64;
  for (int count = 0; count < requests_a_turn; ++count) {
    zmq::message_t part;
    if (!socket_.receive(part)) return false;
    std::vector request{part.to_string()};
    while (part.more() && socket_.receive(part)) request.push_back(part.to_string());
    answer(request);
  }
  return true;
}

void ZapHandler::answer(const std::vector<std::string>& request) {
  enum Part : std::uint8_t { version, id, domain, address, identity, mechanism, key };
  const bool listed = loop_.keyring->rules.by_key().contains(request.at(key)) || guests_.has_key(request.at(key));
  if (!listed) log_refusal(request.at(key), request.at(address));

  const std::string user = listed ? key_to_hex(request.at(key)) : "";
  const auto reply = std::to_array<std::string_view>({"1.0", request.at(id), listed ? "200" : "400", "", user, ""});
  for (const std::string_view& text : reply) {
    zmq::message_t part(text);
    socket_.send(part, &text != &reply.back());
  }
}

// Anyone can cause this, so it is a warning only now and then.
void ZapHandler::log_refusal(std::string_view key, std::string_view address) {
  const std::string line = concat("refused a connection from ", address, ": no permit has its key, ", key_to_hex(key));
  ++loop_.meter.refused;
  const TimePoint now = std::chrono::steady_clock::now();
  if (now < next_warning_) return loop_.log.debug(line);
  next_warning_ = now + std::chrono::seconds(1);
  loop_.log.warning(line);
}

}  // namespace askbus::net
