// Has workers in other processes count the words of some files, in the manner of a Spark cluster. It prints what
// this does with LC_ALL=C:
//
//   sed -s '1s/^\xef\xbb\xbf//' FILE... | tr -s '[:space:]' '\n' | sed '/^$/d' | sort | uniq -c | sort -s -k1,1nr
#include "master.hpp"

#include <unistd.h>

#include <charconv>
#include <iomanip>
#include <iostream>

namespace {

std::optional<std::size_t> parse_number(std::string_view text) {
  std::size_t number = 0;
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), number);
  return problem == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

void print(const word_count::Counts& counts, std::size_t top) {
  std::vector<std::pair<std::string_view, std::uint64_t>> ranking(counts.begin(), counts.end());
  std::ranges::sort(
      ranking, [](const auto& a, const auto& b) { return std::tie(b.second, a.first) < std::tie(a.second, b.first); });
  if (top > 0 && top < ranking.size()) ranking.resize(top);
  const bool for_people = top > 0 || isatty(STDOUT_FILENO) != 0;  // A word can be an escape sequence.
  for (const auto& [word, count] : ranking)
    std::cout << std::setw(7) << count << ' ' << (for_people ? askbus::printable(word) : std::string(word)) << '\n';
  if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output");
}

}  // namespace

int main(int argc, char** argv) try {
  const auto workers = argc > 4 ? parse_number(argv[2]) : std::nullopt;
  const auto top = argc > 4 ? parse_number(argv[3]) : std::nullopt;
  if (!workers || !top) {
    std::cerr << "usage: wordcount-master BROKER WORKERS TOP FILE...\n"
                 "Waits for so many WORKERS, and prints the TOP words; with 0, all of them.\n";
    return 2;
  }
  askbus::RpcEnv env({.name = "master", .brokers = {argv[1]}, .ask_timeout = askbus::forever});
  const auto master = env.setup_endpoint<word_count::Master>({.name = "master", .own_thread = true});
  master.ask(word_count::AwaitWorkers{*workers}).get();
  std::cerr << "ready master\n";
  print(master.ask(word_count::CountFiles{{argv + 4, argv + argc}}).get(), *top);
} catch (const askbus::Error& error) {
  const bool refused = error.code() == askbus::ErrorCode::refused;
  std::cerr << "wordcount-master: " << askbus::printable(refused ? error.refusal_text() : error.what()) << '\n';
  return 1;
} catch (const std::exception& error) {
  std::cerr << "wordcount-master: " << error.what() << '\n';
  return 1;
}
