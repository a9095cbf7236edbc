#include "post.hpp"

#include "backlog.hpp"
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

/// A handler seldom waits for room: its endpoint gets no more mail instead, which cannot deadlock when endpoints flood
/// each other. That throttle may fill a target half way to its hard limit.
bool can_take_more_from_a_handler(const detail::Recipient& target) {
  return target.has_room() || target.pressure().hard_load < 0.75;
}

/// Gives the wait for room, if a send has to.
backlog::Wait post(Target& target, const Message& message, const std::shared_ptr<Pending>& ask) {
  const Payload payload = message.payload();
  const OnBehalf caller;
  const bool is_handler = caller.call() != nullptr && caller.call()->is_active;
  const auto post_to = [&](const detail::Target& one) -> backlog::Wait {
    const bool is_next = backlog::is_empty() || !backlog::has_any_for(*one.recipient);
    const bool may_try = is_next && (!is_handler || can_take_more_from_a_handler(*one.recipient));
    if (may_try && one.post(payload, ask, is_handler ? IfFull::wait : IfFull::refuse)) return nullptr;
    return backlog::add(one, payload, ask);
  };
  if (target.settings().recipient) return post_to(target.settings());

  // A selection in this env. It knows best how to fail an ask, or to try it again.
  const std::vector<detail::Target> matches = target.selection().targets();
  if (ask && (matches.size() > 1 || matches.front().recipient->uid() == 0)) {
    target.selection().post(payload, ask, IfFull::overfill);
    return nullptr;
  }
  backlog::Wait last;
  for (const detail::Target& match : matches) {
    if (backlog::Wait wait = post_to(match)) last = std::move(wait);
  }
  return last;
}

const StartStream* streams_for(const Target& target) {
  return target.is_topic() ? nullptr : &start_free_stream(target.style());
}

Operation ask(Target& target, py::handle first, py::handle body) {
  const Message message(first, body, streams_for(target));
  const auto take = [&reply = message.reply(), style = target.style()](Pending& ended) {
    return static_cast<Answer&>(ended).take(reply, style);
  };
  std::shared_ptr<Pending> answer = std::allocate_shared<Answer>(detail::PoolAllocator<char>());
  post(target, message, answer);
  return {std::move(answer), take};
}

std::optional<Operation> send(Target& target, py::handle first, py::handle body) {
  backlog::Wait wait = post(target, Message(first, body, streams_for(target)), nullptr);
  return wait ? std::optional(Operation::of(Future<void>(std::move(wait)))) : std::nullopt;
}

bool try_send(Target& target, py::handle first, py::handle body) {
  const Message message(first, body, streams_for(target));
  const OnBehalf caller;
  const bool is_local = !target.settings().recipient;
  const auto has_backlog = [](const detail::Target& each) { return backlog::has_any_for(*each.recipient); };
  if (!backlog::is_empty() &&
      (is_local ? std::ranges::any_of(target.selection().targets(), has_backlog) : has_backlog(target.settings())))
    return false;
  return is_local ? target.selection().post(message.payload(), nullptr, IfFull::refuse)
                  : target.settings().post(message.payload(), nullptr, IfFull::refuse);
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

void bind_posts(py::class_<Target>& target) {
  target.def("try_send", &try_send)
      .def("ask",
           [](Target& self, py::handle first, py::handle body) {
             EventLoop& loop = EventLoop::current();
             return ask(self, first, body).future(loop);
           })
      .def("send",
           [](Target& self, py::handle first, py::handle body) {
             EventLoop& loop = EventLoop::current();
             const std::optional<Operation> wait = send(self, first, body);
             return wait ? wait->future(loop) : loop.go_on();
           })
      .def("ask_blocking",
           [](Target& self, py::handle first, py::handle body) {
             check_may_block();
             return ask(self, first, body).get();
           })
      .def("send_blocking", [](Target& self, py::handle first, py::handle body) {
        const std::optional<Operation> wait = send(self, first, body);
        if (wait && may_block()) std::ignore = wait->get();
      });
}

}  // namespace askbus::python
