#include "style.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <ctime>

#include "text.hpp"

namespace askbus::cli {
namespace {

bool starts_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) != 0x80; }

std::string fixed(double number, int decimals) {
  std::array<char, 320> digits{};
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), number, std::chars_format::fixed, decimals).ptr};
}

std::string three_digits(double number) { return fixed(number, number < 9.995 ? 2 : (number < 99.95 ? 1 : 0)); }

}  // namespace

std::string paint(std::string_view text, Ink ink) {
  constexpr std::array codes{"", "2", "1", "1;31", "32", "33", "34", "36"};
  if (ink == Ink::plain) return std::string(text);
  return concat("\x1b[", codes.at(static_cast<std::size_t>(ink)), "m", text, "\x1b[0m");
}

std::size_t width_of(std::string_view text) {
  return static_cast<std::size_t>(std::ranges::count_if(text, starts_character));
}

std::string padded(std::string_view text, std::size_t width) {
  return std::string(text).append(width - std::min(width, width_of(text)), ' ');
}

std::string right_aligned(std::string_view text, std::size_t width) {
  return std::string(width - std::min(width, width_of(text)), ' ').append(text);
}

std::string shortened(std::string_view text, std::size_t width) {
  constexpr std::string_view dots = "...";
  if (text.size() <= width || width_of(text.substr(0, 4 * width + 1)) <= width) return std::string(text);
  std::size_t end = 0;
  for (std::size_t kept = dots.size(); kept < width; ++kept) end += utf8_length(text.substr(end));
  return concat(text.substr(0, end), dots.substr(0, width));
}

std::string brief(std::chrono::duration<double> time) {
  const double seconds = time.count();
  if (seconds < 0.0009995) return fixed(seconds * 1e6, 0) + "us";
  if (seconds < 0.9995) return three_digits(seconds * 1e3) + "ms";
  if (seconds < 99.95) return three_digits(seconds) + "s";
  const bool hours = seconds >= 3600;
  const auto small = static_cast<std::uint64_t>(hours ? seconds / 60 : seconds);
  return concat(small / 60, hours ? "h" : "m", small % 60 < 10 ? "0" : "", small % 60, hours ? "m" : "s");
}

std::string brief(double number) {
  if (number < 999.5) return fixed(number, 0);
  if (number < 999.5e3) return three_digits(number / 1e3) + "k";
  return number < 999.5e6 ? three_digits(number / 1e6) + "M" : three_digits(number / 1e9) + "G";
}

std::string time_of_day(std::uint64_t microseconds_since_epoch, const char* format) {
  constexpr std::uint64_t million = 1'000'000;
  const auto seconds = static_cast<std::time_t>(microseconds_since_epoch / million);
  std::tm parts{};
  gmtime_r(&seconds, &parts);
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), format, &parts);
  return concat(text.data(), ".", std::to_string(million + microseconds_since_epoch % million).substr(1));
}

std::string joined(const std::vector<std::string>& words) {
  std::string text;
  for (const std::string& word : words) text += (text.empty() ? "" : " ") + word;
  return text;
}

}  // namespace askbus::cli
