#include "commands.hpp"
#include "console.hpp"
#include "interrupts.hpp"
#include "json/json_of.hpp"
#include "style.hpp"
#include "top/comparer.hpp"

namespace askbus::cli {
namespace {

void show(const Top& command, const Report& report) {
  if (command.json) return print_line(json_of(report));
  constexpr std::size_t no_limit = 1'000'000;
  const std::optional<Screen> room = screen();
  const std::size_t rows = room ? std::max<std::size_t>(room->rows, 2) - 1 : no_limit;
  std::string text = room ? "\x1b[H\x1b[J" : "";
  for (const std::string& line : draw(report, rows, room ? room->columns : no_limit, command.colour))
    text += line + '\n';
  if (room) text.pop_back();
  print_line(text);
}

}  // namespace

void run(const Top& command) {
  Interrupts interrupts;
  RpcEnv env(command.env);
  std::vector<Uri> envs = command.envs.empty() ? others_in(env.list().get(), env) : command.envs;
  Comparer comparer;
  const auto look = [&] {
    std::vector<EnvReport> reports;
    for (const Sighting& each : inspect(env, envs, {})) reports.push_back(comparer.next(each));
    comparer.end_round();
    return reports;
  };
  Report report{.envs = look()};
  interrupts.ready(env.name());

  TimePoint looked = std::chrono::steady_clock::now();
  for (std::uint64_t shown = 0; command.count == 0 || shown < command.count; ++shown) {
    if (!interrupts.sleep_until(after(looked, command.interval))) return;
    looked = std::chrono::steady_clock::now();
    if (command.envs.empty()) {
      // While the brokers are away, the envs that they had are shown with why they cannot be reached.
      if (const Result<Census> census = env.list().result()) envs = others_in(census.value(), env);
    }
    report.envs = look();
    const auto time = std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
    report.time = time_of_day(static_cast<std::uint64_t>(time), "%FT%T") + "Z";
    show(command, report);
    flush_output();
  }
  for (const EnvReport& each : report.envs) {
    if (each.error && !command.envs.empty()) throw std::runtime_error(*each.error);
  }
}

}  // namespace askbus::cli
