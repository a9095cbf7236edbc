#include "tap/formats.hpp"

#include "json/json.hpp"
#include "style.hpp"
#include "text.hpp"
#include "wire/envelope.hpp"

namespace askbus::cli {
namespace {

std::string name_of(const Event::Party& party) { return printable(concat(party.env, party.path)); }
std::string uri_of(const Event::Party& party) { return text_to_json(concat("askbus://", party.env, party.path)); }

std::string latency_of(const Event& event) {
  return event.latency_us ? brief(std::chrono::duration<std::uint64_t, std::micro>(*event.latency_us)) : "";
}

/// The failure that an error or a dead letter carries, if it can be read.
std::optional<Error> failure_in(const Event& event) try {
  return event.body && event.is_failure() ? std::optional(wire::decode_failure(*event.body)) : std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

/// Failures are in capitals, so that they stand out without colour too.
std::pair<std::string, Ink> label_of(const Event& event) {
  if (event.kind == "error") return {"ERROR", Ink::red};
  if (event.kind == "dead_letter") return {"DEAD", Ink::red};
  if (event.kind == "end" && event.is_failure()) return {"BROKEN", Ink::red};
  if (event.is_failure()) return {"TIMEOUT", Ink::red};
  if (event.kind == "item" || event.kind == "end") return {std::string(event.kind), Ink::green};
  if (event.kind == "send") return {"send", Ink::blue};
  if (event.kind == "ask") return {"ask", Ink::cyan};
  return {printable(event.kind), event.kind == "reply" ? Ink::green : Ink::yellow};
}

/// A name that is far longer than the rest pushes its own line aside, and no other.
std::string in_column(const std::string& text, std::size_t& width) {
  constexpr std::size_t widest = 48;
  if (const std::size_t own = width_of(text); own <= widest) width = std::max(width, own);
  return padded(text, width);
}

/// Mermaid reads `#59;` as a character. It gives a meaning to most punctuation.
std::string escaped(std::string_view text) {
  std::string safe;
  for (const char each : printable(text)) {
    const auto byte = static_cast<unsigned char>(each);
    const bool plain =
        std::isalnum(byte) != 0 || byte >= 0x80 || std::string_view(" ./_-").find(each) != std::string_view::npos;
    safe += plain ? std::string(1, each) : concat("#", byte, ";");
  }
  return safe;
}

}  // namespace

std::string as_json(const Event& event) {
  std::string line = concat(R"({"time":")", time_of_day(event.time_us, "%FT%T"), "Z\"");
  const auto add = [&line](std::string_view key, const auto& value) { line += concat(",\"", key, "\":", value); };
  add("kind", text_to_json(event.kind));
  add("from", uri_of(event.from));
  add("to", uri_of(event.to));
  add("type", text_to_json(event.type));
  add("id", event.id);
  add("bytes", event.bytes);
  if (event.latency_us) add("latency_us", *event.latency_us);
  if (!event.reason.empty()) add("reason", text_to_json(event.reason));
  if (!event.traceparent.empty()) add("traceparent", text_to_json(event.traceparent));
  if (!event.headers.empty()) add("headers", to_json(event.headers));
  if (event.body) add("body", event.body->empty() ? "null" : to_json(*event.body));
  return line += '}';
}

std::string Lines::line(const Event& event) {
  constexpr std::size_t longest_body = 120;
  const auto inked = [this](const std::string& text, Ink ink) { return paint(text, colour_ ? ink : Ink::plain); };
  const auto [label, ink] = label_of(event);
  const std::string id = event.id == 0 ? "" : concat(event.kind == "dead_letter" ? "x" : "#", event.id);
  std::string line = concat(
      inked(time_of_day(event.time_us, "%T"), Ink::faint), " ", inked(padded(label, 7), ink), " ",
      in_column(name_of(event.from), from_width_), inked(" -> ", Ink::faint), in_column(name_of(event.to), to_width_),
      " ", inked(in_column(printable(event.type), type_width_), Ink::bold), " ",
      inked(in_column(id, id_width_), Ink::faint), " ", inked(right_aligned(latency_of(event), 6), Ink::yellow), " ",
      inked(right_aligned(brief(static_cast<double>(event.bytes)) + "B", 6), Ink::faint));
  if (!event.headers.empty()) {
    const std::string headers = to_json(event.headers);
    line += concat(" ", inked("headers " + (full_ ? headers : shortened(headers, longest_body)), Ink::faint));
  }
  if (!event.body || event.body->empty()) return line;
  const std::string body = to_json(*event.body);
  return concat(line, " ", inked(full_ ? body : shortened(body, longest_body), event.is_failure() ? ink : Ink::plain));
}

std::string Diagram::lines(const Event& event) {
  std::string declarations;
  const std::string from = participant(event.from, declarations);
  const std::string to = participant(event.to, declarations);
  std::string arrow = event.kind == "ask" ? "->>" : (event.kind == "reply" || event.kind == "item" ? "-->>" : "-)");
  if (event.is_failure()) arrow = "--x";

  const std::optional<Error> failure = failure_in(event);
  std::string words;
  for (const std::string& word :
       {std::string(event.kind == "send" || event.kind == "ask" ? "" : event.kind), std::string(event.type),
        std::string(failure ? to_string(failure->code()) : event.reason), latency_of(event)}) {
    if (!word.empty()) words += concat(" ", escaped(word));
  }
  return concat(declarations, "  ", from, arrow, to, ":", words.empty() ? " ?" : words);
}

std::string Diagram::participant(const Event::Party& party, std::string& declarations) {
  const auto [entry, added] = numbers_.try_emplace(concat(party.env, party.path), numbers_.size() + 1);
  std::string id = concat("p", entry->second);
  if (added) declarations += concat("  participant ", id, " as ", escaped(entry->first), "\n");
  return id;
}

}  // namespace askbus::cli
