#include "remote/inbound/inbound_dispatcher.hpp"

#include <askbus/rpc_endpoint_ref.hpp>

#include "ask/mail.hpp"
#include "ask/runtime.hpp"
#include "remote/outbound/remote_recipient.hpp"
#include "wire/fields.hpp"

namespace askbus::detail {
namespace {

using wire::Kind;

/// No frame that keeps to the protocol holds more, so no notice can stand for more.
constexpr std::uint64_t longest_run = wire::full_frame;

}  // namespace

/// Messages of one kind, with the same route and headers, next to each other in a frame.
class InboundDispatcher::Run final : public MailSource {
 public:
  explicit Run(InboundDispatcher& owner) : owner_(owner) {}

  std::unique_ptr<Mail> make_mail() override { return owner_.make_mail(*this); }

  void bounce(Mail& mail, std::string_view path, const Error& why) override {
    if (!is_ask) return return_to_sender(bytes, path, why, owner_.send_control_, route.target_uid != 0);
    for_each_in(mail, [&] { mail.context.reply_to->turn_away(why, mail.front()); });
  }

  void crowded(const std::shared_ptr<Recipient>& target) override { owner_.throttle_.crowded(route.target, target); }

  wire::Envelope first;
  std::string_view header_map;
  Streams streams;
  std::string_view bytes;
  std::optional<SharedBytes> copy;      ///< Of those, once an inbox needs one.
  const SharedBytes* joined = nullptr;  ///< They lie in it, if they came in pieces.
  FlowId answers = last_of_all;
  std::uint32_t count = 0;
  ReplyChannels reply_channels;

 private:
  InboundDispatcher& owner_;
};

InboundDispatcher::InboundDispatcher(const std::shared_ptr<Peer>& peer, EnvId env, std::string_view principal,
                                     const Mounts& mounts, PieceJoiner::Budget& budget, const WayBack& way_back)
    : peer_(peer),
      runtime_(peer->runtime()),
      pool_(runtime_.engine().pool()),
      env_(std::move(env)),
      origin_(principal.empty() ? nullptr : std::make_shared<const Origin>(Origin{std::string(principal)})),
      send_control_(way_back.send_control),
      hold_(way_back.hold),
      take_invitation_(way_back.take_invitation),
      asks_(std::make_shared<InboundAsks>(peer)),
      streams_(std::make_shared<StreamImports>(peer)),
      throttle_(peer, send_control_),
      joiner_(budget, send_control_, [this] { peer_->call_attention(); }),
      mounts_(mounts) {}

// NOLINTNEXTLINE(bugprone-exception-escape): only if a few bytes cannot be allocated
InboundDispatcher::~InboundDispatcher() {
  asks_->end_frame();  // If a malformed envelope has cut it short.
  asks_->withdraw(std::nullopt, true);
  end_streams(runtime_.shutdown_error());
}

// NOLINTNEXTLINE(misc-no-recursion): pieces hold no pieces, so it goes one deep
void InboundDispatcher::take(std::string_view envelopes, const SharedBytes* joined, TimePoint now) {
  Run run(*this);
  run.joined = joined;
  Mount* holding_back = nullptr;
  wire::EnvelopeReader reader(envelopes);
  while (reader.next()) {
    const wire::Envelope& envelope = *reader;
    if (run.count > 0 && !continues(run, reader)) deliver(run);
    if (envelope.kind == Kind::item) {
      streams_->take_item(envelope, reader.current());
      continue;
    }
    streams_->flush();
    if (envelope.kind == Kind::piece && joined != nullptr) throw Error(ErrorCode::bad_message, "pieces hold pieces");
    if (envelope.kind != Kind::send && envelope.kind != Kind::ask) {
      take_other(envelope, now);
      continue;
    }
    Mount* const holder = offer_to_mount(envelope);
    if (holder != nullptr && run.count > 0) deliver(run);
    if (holding_back != nullptr && holding_back != holder) holding_back->flush();
    holding_back = holder;
    if (holder == nullptr) extend(run, reader, now);
  }
  if (run.count > 0) deliver(run);
  streams_->flush();
  if (holding_back != nullptr) holding_back->flush();
}

void InboundDispatcher::extend(Run& run, const wire::EnvelopeReader& reader, TimePoint now) {
  const wire::Envelope& envelope = *reader;
  run.bytes = {run.count == 0 ? reader.current().data() : run.bytes.data(), reader.rest().data()};
  if (run.count++ == 0) {
    run.first = envelope;
    run.header_map = reader.header_map();
    if (envelope.streams.count > 0) run.streams = streams_->open(envelope);
  }
  if (envelope.kind != Kind::ask) return;
  if (run.count == 1) run.answers = flow_of_answer(envelope.route);
  run.reply_channels.push_back(asks_->open_ask(envelope, run.answers, now));
}

// Returns the mount if that has kept the envelope back.
Mount* InboundDispatcher::offer_to_mount(const wire::Envelope& envelope) const {
  if (envelope.route.target_uid != 0 || envelope.kind != Kind::send) return nullptr;
  Mount& mount = mounts_.at(envelope.route.target);
  return mount.admit(env_, envelope) ? nullptr : &mount;
}

// A run is taken or refused as a whole.
bool InboundDispatcher::continues(const Run& run, const wire::EnvelopeReader& next) const {
  const wire::Envelope& envelope = *next;
  const wire::Envelope& first = run.first;
  return envelope.kind == first.kind && envelope.same_route && run.count < longest_run &&
         next.header_map() == run.header_map && run.streams.empty() && first.retained.version == 0 &&
         (envelope.id == 0) == (first.id == 0) &&
         std::max(envelope.body.size(), first.body.size()) <= runtime_.options().max_message_size &&
         (envelope.kind == Kind::send || asks_->has_room());
}

// A send to a pattern can come to nothing once for each endpoint that it reaches.
void InboundDispatcher::count_sent(std::size_t envelopes) {
  constexpr std::uint64_t letters_each = 64;
  constexpr std::uint64_t most_at_once = 2'000'000;
  plausible_letters_ = std::min(most_at_once, plausible_letters_ + letters_each * envelopes);
}

// Leaves the run empty.
void InboundDispatcher::deliver(Run& run) {
  run.route = run.first.route;
  run.from = &env_;
  run.is_retained = run.first.retained.version != 0;
  run.is_ask = run.first.kind == Kind::ask;
  run.is_retractable = !run.is_ask && run.first.id != 0;
  // A sender that keeps to its window cannot know how many others fill the same inbox.
  run.limit = asks_->has_less_waiting_than(2 * window_) ? Limit::none : Limit::overflow;

  Mount& mount = mounts_.at(run.route.target);
  if (run.is_ask && run.route.target == session_path && !asks_->overload()) {
    for (auto& reply_to : run.reply_channels) asks_->when_drained(std::move(reply_to));
  } else {
    std::optional<Error> why = refusal_of(run);
    if (!why) why = mount.deliver(run);
    if (why) run.bounce(*make_mail(run), run.route.target, *why);
    if (why && why->code() == ErrorCode::too_large && !run.is_ask) mount.note_too_large(run.route, run.count);
  }
  run.count = 0;
  run.copy.reset();
  run.streams.clear();
  run.reply_channels.clear();
}

std::optional<Error> InboundDispatcher::refusal_of(const Run& run) const {
  if (runtime_.shutting_down()) return runtime_.shutdown_error();
  if (auto why = too_large(run.first)) return why;
  return run.is_ask ? asks_->overload() : std::nullopt;
}

std::unique_ptr<Mail> InboundDispatcher::make_mail(Run& run) {
  const wire::Route& route = run.route;
  if (!run.copy && run.joined != nullptr && run.joined->view().size() == run.bytes.size()) run.copy = *run.joined;
  if (!run.copy) run.copy.emplace(run.bytes);
  std::unique_ptr<Mail> mail =
      asks_->make_mail(*run.copy, run.count, std::exchange(run.reply_channels, {}), run.streams);
  mail->context.origin = origin_;
  if (!run.header_map.empty()) mail->context.headers = headers_of(run.first);
  if (route.sender_uid == 0) return mail;
  constexpr std::size_t most_senders = 1024;
  if (senders_.size() > most_senders) senders_.clear();
  std::shared_ptr<Recipient>& sender = senders_[route.sender_uid];
  if (!sender) {
    sender = std::make_shared<RemoteRecipient>(runtime_.shared_from_this(), Destination{.peer = peer_}, env_,
                                               std::string(route.sender), route.sender_uid);
  }
  mail->context.sender = sender;
  return mail;
}

std::shared_ptr<const Headers> InboundDispatcher::headers_of(const wire::Envelope& envelope) const {
  const std::shared_ptr<Headers> headers = Headers::of(envelope);
  if (!envelope.sender.empty())
    headers->first_sender = decoded<RpcEndpointRef>({.body = envelope.sender}, &runtime_).recipient();
  return headers;
}

void InboundDispatcher::take_from_reader(const wire::Envelope& envelope) {
  if (envelope.kind == Kind::drop) {
    if (const auto stream = peer_->take_export(envelope.id)) stream->release();
  } else if (const auto stream = peer_->find_export(envelope.id)) {
    stream->allow(wire::decode_body<wire::StreamOffset>(envelope.body).bytes);
  }
}

// NOLINTNEXTLINE(misc-no-recursion): as take()
void InboundDispatcher::take_other(const wire::Envelope& envelope, TimePoint now) {
  switch (envelope.kind) {
    case Kind::reply:
    case Kind::error: return take_answer(envelope);
    case Kind::cancel: return asks_->withdraw(envelope.id, envelope.type != to_string(ErrorCode::timeout));
    case Kind::dead_letter: return take_dead_letter(envelope);
    case Kind::watch:
    case Kind::stop: return take_signal(envelope, now);
    case Kind::pause: return peer_->pause(envelope.route.target, wire::decode_body<wire::Load>(envelope.body));
    case Kind::resume: return peer_->resume(envelope.route.target);
    case Kind::piece:
      if (const std::optional<SharedBytes> whole = joiner_.take(envelope)) take(whole->view(), &*whole, now);
      return;
    case Kind::hold:
    case Kind::proceed: return hold_(envelope.id, envelope.kind == Kind::hold);
    case Kind::invitation: return take_invitation_(envelope.body);
    case Kind::blocked:
    case Kind::end: return streams_->take_notice(envelope, 2 * window_);
    case Kind::credit:
    case Kind::drop: return take_from_reader(envelope);
    default: return;  // From a later version.
  }
}

void InboundDispatcher::take_answer(const wire::Envelope& envelope) {
  std::optional<Error> failure =
      envelope.kind == Kind::error ? wire::decode_failure(envelope.body) : too_large(envelope);
  Reader returned(envelope.returned);
  const std::string_view body = returned.at_end() ? std::string_view() : wire::Returned::read(returned).body;
  const Streams streams = envelope.streams.count > 0 ? streams_->open(envelope) : Streams();
  const std::shared_ptr<Pending> ask = peer_->take_ask(envelope.id);
  if (!ask) return envelope.kind == Kind::reply ? void(++runtime_.counters().late_replies) : void();
  if (!failure)
    return ask->reply({.name = envelope.type, .body = envelope.body, .streams = streams.empty() ? nullptr : &streams});
  if (envelope.kind == Kind::error && ask->hand_back(*failure)) return;
  if (envelope.kind == Kind::reply)
    failure = failure->reworded(concat("its reply was refused: ", failure->what()), true);
  if (!failure->may_have_run() && !ask->type().empty()) {
    runtime_.dead_letters().publish(ask->target()->uri(), {.name = ask->type(), .body = body}, *failure);
  }
  ask->fail(*failure);
}

void InboundDispatcher::take_dead_letter(const wire::Envelope& envelope) {
  const Error why = wire::decode_failure(envelope.body);
  const std::string target = Uri{env_.name, env_.address, std::string(envelope.route.target)}.to_string();
  const std::uint64_t claimed = std::min(envelope.id, longest_run);
  const std::uint64_t believed = std::min(claimed, std::max<std::uint64_t>(plausible_letters_, 1));
  plausible_letters_ -= std::min(plausible_letters_, believed);
  Reader returned(envelope.returned);
  for (auto left = believed; left > 0; --left) {
    const wire::Returned message = returned.at_end() ? wire::Returned() : wire::Returned::read(returned);
    const auto receipt = message.id != 0 ? peer_->take_ask(message.id) : nullptr;
    if (receipt && receipt->hand_back(why)) continue;
    runtime_.dead_letters().publish(target, {.name = envelope.type, .body = message.body}, why);
    receipt ? receipt->fail(why) : void(++peer_->queue().failures);
  }
  runtime_.dead_letters().count_unpublished(claimed - believed);
}

void InboundDispatcher::take_signal(const wire::Envelope& envelope, TimePoint now) {
  const bool watches = envelope.kind == Kind::watch;
  Signal signal = watches ? Signal::watch : Signal::stop;
  if (watches && envelope.type == poison_pill_type) signal = Signal::graceful_stop;
  const std::shared_ptr<ReplyChannel> watcher = watches ? asks_->open_ask(envelope, last_of_all, now) : nullptr;

  if (const auto why = watches ? asks_->overload() : std::nullopt) return watcher->fail(*why);
  Mount& mount = mounts_.at(envelope.route.target);
  const std::shared_ptr<Recipient> target = mount.find(envelope.route);
  if (!target) return watcher ? fulfil(*watcher, std::string()) : void();
  const std::optional<Error> denial = mount.signal(*target, signal, watcher);
  if (!denial) return;
  if (watcher) return watcher->fail(*denial);
  send_control_({.kind = Kind::dead_letter,
                 .route = {.target = envelope.route.target},
                 .id = 1,
                 .type = stop_type,
                 .body = wire::encode_failure(*denial).view()});
}

std::optional<Error> InboundDispatcher::too_large(const wire::Envelope& envelope) const {
  const std::size_t limit = runtime_.options().max_message_size;
  if (envelope.body.size() <= limit) return std::nullopt;
  return Error(ErrorCode::too_large,
               concat("a body of ", format_size(envelope.body.size()), " is over the limit of ", format_size(limit),
                      " of env ", quote(runtime_.id().name), " (max_message_size)"));
}

}  // namespace askbus::detail
