#include "audit.hpp"

#include <charconv>

#include "wire/frame.hpp"

namespace askbus::simulation {
namespace {

/// A window in the outbox, and one each for a name and an address that are being looked up. The last is for the
/// inbox, whose limit is small here, and for the messages that cross each line.
constexpr std::size_t most_backlog = 4 * wire::usual_window;

std::string name_letter(std::size_t number, const Letter& letter) {
  return concat(letter.asked ? "ask m" : "message m", number, " to ", letter.stream.to, "/", letter.stream.endpoint);
}

}  // namespace

std::string Audit::posted(Letter letter) {
  letter.sheltered = keeps_sessions();
  letter.first_contact = !contacts_.contains({letter.stream.env, letter.stream.to, letter.form});
  std::size_t& backlog = backlog_[letter.stream];
  if (letter.sheltered && backlog > most_backlog) {
    fail(Promise::backpressure, format_size(backlog), " from one sender wait for ", letter.stream.to, "/",
         letter.stream.endpoint, ", and it has not been slowed");
  }
  backlog += letter.size;
  letters_.push_back(std::move(letter));
  return concat("m", letters_.size());
}

const Letter& Audit::ran(std::string_view type, std::uint64_t endpoint) {
  const std::size_t number = number_of(type);
  Letter& letter = find(type);
  world_.trace(letter.stream.to, "/", letter.stream.endpoint, " runs ", type);
  if (++letter.runs > 1) fail(Promise::one_outcome, type, " has run twice");
  if (letter.said_not_run) fail(Promise::one_outcome, type, " has run, and its sender was told that it had not");
  if (letter.addressee != 0 && letter.addressee != endpoint) {
    fail(Promise::once_and_in_order, type, " has reached a successor of the endpoint that its ref names");
  }

  // Order always holds for one form of address. Across forms it holds once each has been looked up.
  Latest& latest = latest_[{letter.stream, endpoint}];
  std::size_t before = std::exchange(latest.by_form.at(static_cast<std::size_t>(letter.form)), number);
  if (letter.sheltered && !letter.first_contact) before = std::max(before, std::exchange(latest.sheltered, number));
  if (before > number) fail(Promise::once_and_in_order, type, " has run after m", before);

  contacts_.emplace(letter.stream.env, letter.stream.to, letter.form);
  settle(letter);
  return letter;
}

void Audit::ended(std::string_view type, const Result<RawMessage>& result) {
  Letter& letter = find(type);
  if (++letter.endings > 1) fail(Promise::one_outcome, "ask ", type, " has ended twice");
  if (!result) return gave_up(type, result.error().code(), result.error().may_have_run(), result.error().what());
  world_.trace("ask ", type, " is answered");
  if (result.value().type != type) fail(Promise::one_outcome, "ask ", type, " got the reply to ", result.value().type);
}

void Audit::dead_letter(const EnvId& env, const DeadLetter& dead) {
  Letter& letter = find(dead.type);
  if (env.incarnation != letter.stream.env) {
    world_.trace(env.name, " buries ", dead.type, ": ", dead.text);
    letter.buried = true;
    return settle(letter);
  }
  if (std::exchange(letter.returned, true)) fail(Promise::no_silent_loss, dead.type, " is a dead letter twice");
  gave_up(dead.type, dead.reason, dead.may_have_run, dead.text);
  if (!dead.message || dead.message->bytes.size() != letter.size)
    fail(Promise::no_silent_loss, "the dead letter of ", dead.type, " lacks the message");
}

void Audit::session_changed(const EnvId& env, const EnvId& peer, bool open) {
  const std::pair session(env.incarnation, peer.incarnation);
  if (open ? !sessions_.insert(session).second : sessions_.erase(session) == 0) {
    fail(Promise::no_silent_loss, env.name, "'s on_connected and on_disconnected for ", peer.name, " do not alternate");
  }
  if (!open && keeps_sessions() && !gone_.contains(peer.incarnation) && !leaving_.contains(peer.name)) {
    fail(Promise::once_and_in_order, env.name, " has lost its session with ", peer.name);
  }
}

void Audit::terminated(const EnvId& env, std::uint64_t endpoint, const Terminated& news) {
  world_.trace(env.name, " hears that ", news.ref.uri(), " is gone (", to_string(news.reason), ") ", news.text);
  watches_.erase({env.incarnation, endpoint});
  if (news.reason == ErrorCode::stopped && !stopped_.contains(endpoint)) {
    fail(Promise::no_silent_loss, env.name, " is told that ", news.ref.uri(), " has stopped, which it has not");
  }
}

std::optional<std::string> Audit::unsettled(std::string_view except) const {
  for (std::size_t index = 0; index < letters_.size(); ++index) {
    const Letter& letter = letters_[index];
    const bool waits = letter.asked ? letter.endings == 0 : letter.outstanding;
    if (waits && letter.stream.endpoint != except) return name_letter(index + 1, letter);
  }
  const auto unheard = [this](const auto& watch) {
    return !gone_.contains(watch.first) && stopped_.contains(watch.second);
  };
  if (std::ranges::any_of(watches_, unheard)) return "the news that a watched endpoint has ended";
  return std::nullopt;
}

void Audit::check_books() {
  for (std::size_t index = 0; index < letters_.size(); ++index) {
    const Letter& letter = letters_[index];
    if (letter.asked && letter.endings == 0) fail(Promise::one_outcome, name_letter(index + 1, letter), " never ended");
    if (letter.outstanding) fail(Promise::no_silent_loss, name_letter(index + 1, letter), " has vanished");
    if (!letter.asked && letter.sheltered && letter.buried && !letter.returned) {
      fail(Promise::no_silent_loss, name_letter(index + 1, letter), " was not handled, and its sender was not told");
    }
  }
  if (const auto waiting = unsettled()) fail(Promise::no_silent_loss, *waiting, " has vanished");
  for (const auto& [env, peer] : sessions_) {
    if (!gone_.contains(env) && gone_.contains(peer))
      fail(Promise::no_silent_loss, "env #", env, " was never told that env #", peer, " is gone");
  }
}

std::size_t Audit::number_of(std::string_view type) {
  std::size_t number = 0;
  std::from_chars(type.data() + 1, type.data() + type.size(), number);
  return number;
}

void Audit::settle(Letter& letter) {
  if (std::exchange(letter.outstanding, false)) backlog_.at(letter.stream) -= letter.size;
}

void Audit::gave_up(std::string_view type, ErrorCode code, bool may_have_run, std::string_view why) {
  Letter& letter = find(type);
  world_.trace(type, " is given up (", to_string(code), may_have_run ? ", may have run" : "", "): ", why);
  settle(letter);
  letter.said_not_run = letter.said_not_run || !may_have_run;
  if (letter.said_not_run && letter.runs > 0) {
    fail(Promise::one_outcome, type, " has run, and its sender is told that it has not: ", why);
  }

  const bool withdrawn = letter.impatient && (code == ErrorCode::timeout || code == ErrorCode::cancelled);
  const bool stopped = letter.stream.endpoint == fickle &&
                       (code == ErrorCode::stopped || code == ErrorCode::cancelled || code == ErrorCode::not_found);
  // An env that has yet to be found may be out of a broker's sight, which looks the same as not being there.
  const bool unseen =
      letter.first_contact && !may_have_run && (code == ErrorCode::not_found || code == ErrorCode::unreachable);
  const bool excused = withdrawn || stopped || (unseen && weather_ == Weather::bounded);
  if (letter.sheltered && !excused) {
    fail(Promise::once_and_in_order, type, " was given up: ", why);
  }
}

}  // namespace askbus::simulation
