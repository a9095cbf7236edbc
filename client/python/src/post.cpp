#include "post.hpp"

#include "call_context.hpp"
#include "streams.hpp"

namespace askbus::python {
namespace {

using detail::Payload;
using detail::Pending;
using IfFull = detail::Target::IfFull;

/// The outcome of an ask, which stays encoded until a Python thread takes it.
class Answer final : public Pending {
 public:
  py::object take(const Schema& schema, Style style) {
    claim_value();
    if (schema.kind == Schema::Kind::none) return py::none();
    const std::unique_ptr<detail::Streams> streams = std::move(streams_);
    try {
      return decode({.body = encoded_, .streams = streams.get()}, schema, runtime(), style);
    } catch (const Error& problem) {
      throw_bad_reply(problem);
    }
  }

 private:
  bool keep(const Payload& /*value*/) override { return false; }
};

/// Posts unless the caller should wait for room. A handler seldom should: its endpoint gets no more mail instead, which
/// cannot deadlock when endpoints flood each other.
bool try_post(Target& target, const Payload& message, const std::shared_ptr<Pending>& pending, const OnBehalf& caller) {
  if (caller.call() == nullptr || !caller.call()->is_active) return target.post(message, pending, IfFull::refuse);
  return !target.is_nearly_overloaded() && target.post(message, pending, IfFull::wait);
}

Operation operation_for(std::shared_ptr<Pending> answer, const Schema& reply, Style style) {
  return {std::move(answer),
          [&reply, style](Pending& ended) { return static_cast<Answer&>(ended).take(reply, style); }};
}

std::shared_ptr<Pending> make_answer() { return std::allocate_shared<Answer>(detail::PoolAllocator<char>()); }

/// A message that has found its target full, with all that it needs to be posted later.
class Parked {
 public:
  /// `reply` is null for a send.
  Parked(Target target, const Payload& message, const Schema* reply)
      : target_(std::move(target)), message_(detail::to_raw(message)), reply_(reply) {}

  /// With `force`, whether or not there is room. Returns whether it has left.
  bool attempt(bool force) {
    if (const Duration left = time_left(); left != forever && target_.settings().timeout)
      target_.settings().timeout = std::max(left, Duration());
    const OnBehalf caller(caller_);
    return force ? target_.post(payload(), answer_, IfFull::overfill) : try_post(target_, payload(), answer_, caller);
  }

  /// Makes it a dead letter, as there has been no room for send_timeout. A send throws, and an ask fails.
  void give_up(const std::string& why) {
    const OnBehalf caller(caller_);
    const std::shared_ptr<detail::Recipient> full = target_.fullest().recipient;
    if (answer_) Pending::start_ask(answer_, full, payload(), nullptr, forever, nullptr);
    full->runtime().dead_letters().refuse(*full, payload(), answer_.get(), {ErrorCode::overloaded, why});
  }

  [[nodiscard]] Operation room() const { return Operation::of(target_.fullest().room()); }
  /// Of an ask's own limit. When that has passed, attempt(true) fails it.
  [[nodiscard]] Duration time_left() {
    const std::optional<Duration> limit = answer_ ? limit_ : std::nullopt;
    return limit.value_or(forever) == forever ? forever : *limit - (std::chrono::steady_clock::now() - began_);
  }
  [[nodiscard]] std::optional<Operation> answer() const {
    return answer_ ? std::optional(operation_for(answer_, *reply_, target_.style())) : std::nullopt;
  }
  /// The same for all that must stay in order with it.
  [[nodiscard]] std::pair<std::uint64_t, py::object> key() const {
    const std::shared_ptr<detail::Recipient> recipient = target_.fullest().recipient;
    return {recipient->runtime().id().incarnation, to_str(recipient->uri())};
  }

 private:
  [[nodiscard]] Payload payload() { return detail::payload_of(message_, detail::message_type<RawMessage>); }

  Target target_;
  RawMessage message_;
  const Schema* reply_;
  std::shared_ptr<Pending> answer_ = reply_ != nullptr ? make_answer() : nullptr;
  py::object caller_ = Call::current();
  std::optional<Duration> limit_ = target_.settings().timeout;
  TimePoint began_ = std::chrono::steady_clock::now();
};

const StartStream* streams_for(const Target& target) {
  return target.is_topic() ? nullptr : &start_free_stream(target.style());
}

py::object park(EventLoop& loop, const Target& target, const Message& message, const Schema* reply) {
  return call(loop.self().attr("park"), py::cast(Parked(target, message.payload(), reply)));
}

// The four that Python calls for each message. Each gives a Parked, or a future of it, if the target is full.

py::object send(Target& target, py::handle first, py::handle body) {
  EventLoop& loop = EventLoop::current();
  const Message message(first, body, streams_for(target));
  const bool has_left = loop.backlogs == 0 && try_post(target, message.payload(), nullptr, OnBehalf());
  return has_left ? loop.go_on() : park(loop, target, message, nullptr);
}

py::object ask(Target& target, py::handle first, py::handle body) {
  EventLoop& loop = EventLoop::current();
  const Message message(first, body, streams_for(target));
  const Schema& schema = message.reply();
  std::shared_ptr<Pending> answer = make_answer();
  if (loop.backlogs > 0 || !try_post(target, message.payload(), answer, OnBehalf()))
    return park(loop, target, message, &schema);
  py::object reply = call(package().reply);
  operation_for(std::move(answer), schema, target.style()).complete(reply, loop);
  return reply;
}

py::object send_now(Target& target, py::handle first, py::handle body) {
  const Message message(first, body, streams_for(target));
  if (try_post(target, message.payload(), nullptr, OnBehalf())) return py::none();
  return py::cast(Parked(target, message.payload(), nullptr));
}

py::object ask_and_wait(Target& target, py::handle first, py::handle body, py::handle wait_for_room) {
  const Message message(first, body, streams_for(target));
  const Schema& schema = message.reply();
  std::shared_ptr<Pending> answer = make_answer();
  if (try_post(target, message.payload(), answer, OnBehalf()))
    return operation_for(std::move(answer), schema, target.style()).get();
  return call(wait_for_room, py::cast(Parked(target, message.payload(), &schema)));
}

bool try_send(Target& target, py::handle first, py::handle body) {
  const Message message(first, body, streams_for(target));
  const OnBehalf caller;
  return target.post(message.payload(), nullptr, IfFull::refuse);
}

}  // namespace

Message::Message(py::handle message, py::handle body, const StartStream* start_stream) {
  const Schema* schema = &Schema::any();
  if (!body.is(package().no_body)) {
    if (PyUnicode_Check(message.ptr()) == 0) throw py::type_error("what comes before a body is its type name, a str");
    type_ = name_.emplace(message).view();
  } else {
    schema = &Schema::of_class(py::type::handle_of(message));
    type_ = type_of_reply(*schema);
    reply_ = schema->kind == Schema::Kind::text ? schema : schema->reply;
    body = message;
    if (type_.empty()) {
      throw py::type_error(concat(Py_TYPE(message.ptr())->tp_name,
                                  " is not a message. Put @askbus.message(\"NAME\") on it, or give a type name first"));
    }
  }
  try {
    body_.emplace(body, *schema, start_stream);
  } catch (const Error& why) {
    throw why.reworded(concat(printable(type_), ": ", why.what()), false);
  }
}

const Schema& Message::reply() const {
  if (reply_ != nullptr) return *reply_;
  throw Error(
      ErrorCode::invalid_argument,
      concat(printable(type_), " has no reply, so it cannot be asked. Give @askbus.message one, or use send()"));
}

void bind_posts(py::module_& module, py::class_<Target>& target) {
  target.def("send", &send)
      .def("ask", &ask)
      .def("send_now", &send_now)
      .def("ask_and_wait", &ask_and_wait)
      .def("try_send", &try_send);
  py::class_<Parked>(module, "Parked")
      .def("attempt", &Parked::attempt)
      .def("give_up", &Parked::give_up)
      .def("room", &Parked::room)
      .def("time_left", &Parked::time_left)
      .def("answer", &Parked::answer)
      .def("key", &Parked::key);
}

}  // namespace askbus::python
