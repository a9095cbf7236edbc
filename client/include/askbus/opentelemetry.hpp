// Traces, on OpenTelemetry's own C++ API. It is header only: link opentelemetry-cpp::api, and set up an SDK as usual.
#pragma once

#include <askbus/interceptor.hpp>

#include <opentelemetry/baggage/propagation/baggage_propagator.h>
#include <opentelemetry/context/runtime_context.h>
#include <opentelemetry/trace/context.h>
#include <opentelemetry/trace/propagation/http_trace_context.h>
#include <opentelemetry/trace/provider.h>

namespace askbus {

/// Makes a span for each ask and each handler, and carries W3C trace context and baggage in headers. A handler's span
/// is the current one whenever its code runs. List it first, so that it sees what other interceptors refuse.
class OpenTelemetry final : public Interceptor {
 public:
  using TracerPointer = opentelemetry::nostd::shared_ptr<opentelemetry::trace::Tracer>;

  /// By default it uses the global provider, which must have been set by now.
  explicit OpenTelemetry(
      TracerPointer tracer = opentelemetry::trace::Provider::GetTracerProvider()->GetTracer("askbus"))
      : tracer_(std::move(tracer)) {}

  void on_post(Outgoing& message) override {
    Context context = RuntimeContext::GetCurrent();
    Carrier<Outgoing> carrier(message);
    // A header of with_traceparent() comes first, and one that is only inherited comes last.
    const auto inherited = context.GetValue(inherited_key);
    const bool is_inherited = opentelemetry::nostd::holds_alternative<std::uint64_t>(inherited) &&
                              opentelemetry::nostd::get<std::uint64_t>(inherited) == trace_mark(message);
    if (!is_inherited) context = Propagator().Extract(carrier, context);
    if (message.is_ask()) {
      const SpanPointer span = start(message.type(), SpanKind::kClient, context);
      if (span->IsRecording()) span->SetAttribute("askbus.target", view_of(message.target()));
      message.state() = span;
      context = opentelemetry::trace::SetSpan(context, span);
    }
    Propagator().Inject(carrier, context);
    BaggagePropagator().Inject(carrier, context);
  }

  void on_answer(Outgoing& ask, const Error* failure) override {
    if (const auto* const span = std::any_cast<SpanPointer>(&ask.state())) end(**span, failure);
  }

  void on_message(Incoming& message) override {
    const Carrier<Incoming> carrier(message);
    Context context(inherited_key, trace_mark(message));
    context = Propagator().Extract(carrier, context);
    context = BaggagePropagator().Extract(carrier, context);
    const SpanPointer span = start(message.type(), message.is_ask() ? SpanKind::kServer : SpanKind::kConsumer, context);
    span->SetAttribute("askbus.endpoint", view_of(message.endpoint()));
    if (!message.topic().empty()) span->SetAttribute("askbus.topic", view_of(message.topic()));
    context = opentelemetry::trace::SetSpan(context, span);
    message.state() = std::make_shared<Handling>(Handling{span, context});
  }

  void enter(Incoming& message) override {
    Handling& handling = handling_of(message);
    handling.tokens.push_back(RuntimeContext::Attach(handling.context));
    for (; !handling.scopes.empty(); handling.scopes.pop_back())
      handling.tokens.push_back(RuntimeContext::Attach(handling.scopes.back()));
  }

  // A Scope of the user's may last across a co_await. It must leave this thread, and be there again on the next.
  void leave(Incoming& message) override {
    Handling& handling = handling_of(message);
    for (Context top = RuntimeContext::GetCurrent(); top != handling.context && top != Context();
         top = RuntimeContext::GetCurrent()) {
      handling.scopes.push_back(top);
      RuntimeContext::Detach(*RuntimeContext::Attach(top));  // The token's end detaches a second time.
    }
    handling.tokens.clear();
  }

  void on_handled(Incoming& message, const Error* failure) override { end(*handling_of(message).span, failure); }

 private:
  using BaggagePropagator = opentelemetry::baggage::propagation::BaggagePropagator;
  using Context = opentelemetry::context::Context;
  using Propagator = opentelemetry::trace::propagation::HttpTraceContext;
  using RuntimeContext = opentelemetry::context::RuntimeContext;
  using SpanKind = opentelemetry::trace::SpanKind;
  using SpanPointer = opentelemetry::nostd::shared_ptr<opentelemetry::trace::Span>;
  using Text = opentelemetry::nostd::string_view;

  struct Handling {
    SpanPointer span;
    Context context;
    std::vector<Context> scopes = {};  ///< While it is suspended, the innermost first.
    std::vector<opentelemetry::nostd::unique_ptr<opentelemetry::context::Token>> tokens = {};
  };

  template <class Message>
  class Carrier final : public opentelemetry::context::propagation::TextMapCarrier {
   public:
    explicit Carrier(Message& message) : message_(message) {}

    [[nodiscard]] Text Get(Text key) const noexcept override {
      return view_of(message_.header({key.data(), key.size()}));
    }

    void Set([[maybe_unused]] Text key, [[maybe_unused]] Text value) noexcept override {
      if constexpr (std::is_same_v<Message, Outgoing>) {
        try {
          message_.set_header({key.data(), key.size()}, {value.data(), value.size()});
        } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a message with no room for it goes without
        }
      }
    }

   private:
    Message& message_;
  };

  static constexpr const char* inherited_key = "askbus.inherited";

  template <class Message>
  static std::uint64_t trace_mark(const Message& message) {
    return std::hash<std::string_view>()(message.header("traceparent"));
  }
  static Text view_of(std::string_view text) { return {text.data(), text.size()}; }
  static Handling& handling_of(Incoming& message) {
    return *std::any_cast<std::shared_ptr<Handling>&>(message.state());
  }

  [[nodiscard]] SpanPointer start(std::string_view type, SpanKind kind, Context parent) const {
    opentelemetry::trace::StartSpanOptions options;
    options.kind = kind;
    // Without this the SDK would take whatever span is current on this thread.
    const bool is_root = !opentelemetry::trace::GetSpan(parent)->GetContext().IsValid();
    options.parent = is_root ? parent.SetValue(opentelemetry::trace::kIsRootSpanKey, true) : parent;
    return tracer_->StartSpan(view_of(type), {{"rpc.system", "askbus"}, {"rpc.method", view_of(type)}}, options);
  }

  // Only its code, since an error's text may hold what a body did.
  static void end(opentelemetry::trace::Span& span, const Error* failure) {
    if (failure != nullptr) {
      span.SetAttribute("error.type", view_of(to_string(failure->code())));
      span.SetStatus(opentelemetry::trace::StatusCode::kError, view_of(to_string(failure->code())));
    }
    span.End();
  }

  TracerPointer tracer_;
};

}  // namespace askbus
