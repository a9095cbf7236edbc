// traced back|front|client: one request through three processes. Each prints a line for each span that ends.
#include <askbus/askbus.hpp>
#include <askbus/opentelemetry.hpp>

#include <opentelemetry/sdk/trace/exporter.h>
#include <opentelemetry/sdk/trace/simple_processor_factory.h>
#include <opentelemetry/sdk/trace/span_data.h>
#include <opentelemetry/sdk/trace/tracer_provider_factory.h>

#include <iostream>

namespace {

namespace otel = opentelemetry;
namespace sdk = opentelemetry::sdk::trace;

template <class Id>
std::string hex(const Id& id) {
  std::array<char, 2 * Id::kSize> digits{};
  id.ToLowerBase16(digits);
  return {digits.begin(), digits.end()};
}

class Printer final : public sdk::SpanExporter {
 public:
  std::unique_ptr<sdk::Recordable> MakeRecordable() noexcept override { return std::make_unique<sdk::SpanData>(); }

  // NOLINTNEXTLINE(bugprone-exception-escape): only if a few bytes cannot be allocated
  otel::sdk::common::ExportResult Export(
      const otel::nostd::span<std::unique_ptr<sdk::Recordable>>& spans) noexcept override {
    for (const auto& each : spans) {
      const auto& span = static_cast<const sdk::SpanData&>(*each);
      std::cout << hex(span.GetTraceId()) << ' ' << hex(span.GetSpanId()) << ' ' << hex(span.GetParentSpanId()) << ' '
                << std::array{"own", "server", "client", "producer", "consumer"}.at(
                       static_cast<std::size_t>(span.GetSpanKind()))
                << ' ' << span.GetName() << (span.GetStatus() == otel::trace::StatusCode::kError ? " failed" : "")
                << '\n'
                << std::flush;
    }
    return otel::sdk::common::ExportResult::kSuccess;
  }

  bool ForceFlush(std::chrono::microseconds /*timeout*/) noexcept override { return true; }
  bool Shutdown(std::chrono::microseconds /*timeout*/) noexcept override { return true; }
};

/// The user's own span, current until the end of the scope.
otel::trace::Scope own_span(const char* name) {
  return {otel::trace::Provider::GetTracerProvider()->GetTracer("test")->StartSpan(name)};
}

struct Order {
  using Reply = void;
  ASKBUS_MESSAGE("Order");
};

struct Check {
  bool fails = false;
  using Reply = void;
  ASKBUS_MESSAGE("Check", fails);
};

struct List {
  using Reply = askbus::Stream<int>;
  ASKBUS_MESSAGE("List");
};

struct Chain {
  using Reply = void;
  ASKBUS_MESSAGE("Chain");
};

struct Note {
  ASKBUS_MESSAGE("Note");
};

struct Back : askbus::RpcEndpoint {
  using Handles = askbus::Messages<Check, List, Note>;

  static void receive_and_reply(Check check) {
    if (check.fails) throw askbus::Refusal("no", "not today");
  }

  askbus::Stream<int> receive_and_reply(List /*request*/) {
    co_yield 1;
    co_await delay(std::chrono::milliseconds(1));
    own_span("item");
    co_yield 2;
  }

  static void receive(Note /*note*/) {}
};

struct Child : askbus::RpcEndpoint {
  using Handles = askbus::Messages<Check, Chain>;

  void receive_and_reply(Check check, const askbus::Responder<void>& /*responder*/) { forward(back, check); }

  void receive_and_reply(Chain /*request*/, const askbus::Responder<void>& responder) {
    back.ask(Check{}).then([this, responder](const askbus::Result<void>& /*first*/) {
      const otel::trace::Scope scope = own_span("callback");
      back.ask(Check{true}).then([responder](const askbus::Result<void>& /*second*/) { responder.reply(); });
    });
  }

  askbus::Selection back = select("askbus://back/user/back");
};

struct Front : askbus::RpcEndpoint {
  using Handles = askbus::Messages<Order>;

  askbus::Task<> receive_and_reply(Order /*order*/) {
    {
      const otel::trace::Scope outer = own_span("outer");
      {
        const otel::trace::Scope inner = own_span("inner");
        co_await delay(std::chrono::milliseconds(1));
        co_await child.ask<Check>(false);
      }
      co_await child.ask<Chain>();
    }
    askbus::Stream<int> items = co_await back.ask<List>();
    while (co_await items.next()) {
    }
    back.send(Note{});
  }

  askbus::RpcEndpointRef child = spawn<Child>("child");
  askbus::Selection back = select("askbus://back/user/back");
};

}  // namespace

int main(int argc, char** argv) try {
  const std::shared_ptr<otel::trace::TracerProvider> provider =
      sdk::TracerProviderFactory::Create(sdk::SimpleSpanProcessorFactory::Create(std::make_unique<Printer>()));
  otel::trace::Provider::SetTracerProvider(provider);
  askbus::EnvOptions options = askbus::EnvOptions::from_environment();
  options.name = argc > 1 ? argv[1] : "client";
  options.interceptors = {std::make_shared<askbus::OpenTelemetry>()};
  askbus::RpcEnv env(std::move(options));
  if (env.name() == "client") {
    // Two at once, which must not take each other's spans.
    const auto order = [&env] {
      const otel::trace::Scope scope = own_span("request");
      return env.select("askbus://front/user/front").ask(Order{});
    };
    askbus::when_all(order(), order()).get();
    return 0;
  }
  env.name() == "front" ? env.setup_endpoint<Front>({.name = "front", .reentrant = true})
                        : env.setup_endpoint<Back>("back");
  std::cerr << "ready\n";
  env.run_until_signal();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
