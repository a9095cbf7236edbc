// Frames that are interleaved, cut and joined again: each message arrives once and whole, in order for its target, and
// the books balance. Pieces that no honest sender would cut are refused, or taken within the budget.
#include <map>

#include "choices.hpp"
#include "fuzz.hpp"
#include "remote/inbound/piece_joiner.hpp"
#include "remote/session/interleaver.hpp"
#include "text.hpp"

namespace askbus::fuzz {
namespace {

using detail::Batch;
using detail::PieceJoiner;
using wire::Kind;

constexpr std::array<std::string_view, 6> targets{"/user/a",   "/user/a/",  "/user/b",
                                                  "/topics/x", "/topics/y", "/user/*"};
constexpr std::array<std::size_t, 6> body_sizes{0, 1, 100, 3 * kib, 9 * kib, 270 * kib};
constexpr std::array<std::size_t, 3> frame_sizes{2 * kib, 8 * kib, 128 * kib};

/// A message's type is its number.
struct Posted {
  std::string_view target;
  std::uint64_t sender = 0;
  std::size_t size = 0;
};

/// Whether both may reach one endpoint from one sender.
bool must_keep_order(const Posted& first, const Posted& second) {
  const auto publishes = [](const Posted& each) { return each.target.starts_with("/topics/"); };
  if (publishes(first) || publishes(second))
    return first.sender == second.sender || publishes(first) == publishes(second);
  return first.target.substr(0, 7) == second.target.substr(0, 7) || first.target == "/user/*" ||
         second.target == "/user/*";
}

class HonestSender {
 public:
  explicit HonestSender(Choices& choose) : choose_(choose), may_cut_(choose.below(4) != 0) {}

  void run() {
    for (int steps = 0; choose_.more() && steps < 200; ++steps) choose_.below(3) == 0 ? post_frame() : void(carry());
    if (choose_.flag()) {
      for (const Batch& batch : interleaver_.take_all()) take(batch.bytes.view());
    }
    while (!interleaver_.empty()) require(carry(), "something can always go");
    require(waiting_.empty(), "every message arrives, or is given back");
    require(in_flight_.bytes.get() == 0 && in_flight_.count.get() == 0, "nothing stays counted");
    require(!interleaver_.has_large() && !interleaver_.oldest_frame(), "nothing stays noted");
  }

 private:
  void post_frame() {
    Batch batch;
    Posted last{};
    for (std::size_t left = 1 + choose_.below(4); left > 0; --left) {
      const Posted posted{choose_.one_of(targets), choose_.below(2), choose_.one_of(body_sizes)};
      const std::string body(posted.size, static_cast<char>(++last_number_));
      batch.add({.kind = choose_.flag() ? Kind::send : Kind::ask,
                 .route = {posted.target, 0, "", posted.sender},
                 .same_route = posted.target == last.target && posted.sender == last.sender,
                 .type = concat(last_number_),
                 .body = body});
      waiting_[last_number_] = last = posted;
    }
    interleaver_.add(std::move(batch), ++frames_);
  }

  bool carry() {
    joiner_.review();
    const std::optional<Batch> frame =
        interleaver_.take(choose_.more() ? choose_.one_of(frame_sizes) : 64 * kib, may_cut_);
    if (frame) take(frame->bytes.view());
    return frame.has_value();
  }

  // NOLINTNEXTLINE(misc-no-recursion): once, for what was in pieces
  void take(std::string_view envelopes) {
    for (wire::EnvelopeReader each(envelopes); each.next();) {
      if (each->kind != Kind::piece) {
        arrive(*each);
      } else if (const auto whole = joiner_.take(*each)) {
        take(whole->view());
      }
    }
  }

  void arrive(const wire::Envelope& envelope) {
    const auto found = waiting_.find(std::stoull(std::string(envelope.type)));
    require(found != waiting_.end(), "a message arrives once");
    const Posted& posted = found->second;
    require(envelope.route.target == posted.target && envelope.route.sender_uid == posted.sender, "with its route");
    require(envelope.body == std::string(posted.size, static_cast<char>(found->first)), "and its body");
    for (auto earlier = waiting_.begin(); earlier != found; ++earlier)
      require(!must_keep_order(earlier->second, posted), "it passes nothing that may be for the same endpoint");
    waiting_.erase(found);
  }

  Choices& choose_;
  const bool may_cut_;
  detail::InFlight in_flight_;
  detail::Interleaver interleaver_{in_flight_};
  PieceJoiner::Budget budget_{.usual = 300 * kib, .largest_message = mib};
  PieceJoiner joiner_{budget_, [this](const auto& word) { interleaver_.hold(word.id, word.kind == Kind::hold); },
                      [] {}};
  std::map<std::uint64_t, Posted> waiting_;
  std::uint64_t last_number_ = 0;
  std::uint64_t frames_ = 0;
};

void forge_pieces(Choices& choose) {
  PieceJoiner::Budget budget{.usual = 600 * kib, .largest_message = 256 * kib};
  std::array<std::optional<PieceJoiner>, 3> sessions;
  const auto size = [&choose] { return choose.flag() ? choose.one_of(body_sizes) : choose.number(); };
  while (choose.more()) {
    std::optional<PieceJoiner>& session = choose.one_of(sessions);
    if (!session) session.emplace(budget, [](const wire::Envelope&) {}, [] {});
    const std::string bytes(choose.one_of(body_sizes), 'x');
    const wire::Piece piece{size(), size(), bytes};
    wire::Buffer frame;
    piece.write(frame, choose.below(80));
    wire::EnvelopeReader reader(frame.view());
    reader.next();
    const auto taken = unless_refused([&] { return session->take(*reader); });
    if (!taken) session.reset();
    require(!taken || !*taken || (*taken)->view().size() == piece.total, "a whole is as long as it was said to be");
    require(budget.bytes <= 5 * budget.usual, "the budget holds");
  }
  for (auto& session : sessions) session.reset();
  require(budget.bytes == 0 && budget.granted == 0 && budget.held.empty(), "ended sessions hold nothing");
}

}  // namespace

void try_input(std::string_view input) {
  Choices choose(input);
  choose.flag() ? HonestSender(choose).run() : forge_pieces(choose);
}

}  // namespace askbus::fuzz
