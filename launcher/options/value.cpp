#include "launcher/options/value.hpp"

#include <algorithm>
#include <cmath>

#include "common/error.hpp"
#include "common/settings.hpp"
#include "common/text.hpp"
#include "launcher/hosts/ranges.hpp"
#include "launcher/options/words.hpp"

namespace ringrun::launcher {
namespace {

bool is_among(std::string_view word, std::string_view choices) {
  const auto words = split(choices, " ");
  return std::find(words.begin(), words.end(), word) != words.end();
}

// NaN fails both comparisons.
std::optional<double> real_up_to(std::string_view text, double most) {
  const auto number = parse_number<double>(text);
  return number && *number >= 0 && *number <= most ? number : std::nullopt;
}

}  // namespace

void Value::reject(std::string_view expected) const {
  throw UsageError("{} takes {}, not {}", origin, expected, excerpt(text));
}

std::string Value::nonempty() const {
  if (text.empty()) throw UsageError("{} has an empty value", origin);
  return text;
}

bool Value::boolean() const {
  if (const auto word = parse_boolean(text)) return *word;
  reject("true or false");
}

std::string Value::choice(std::string_view choices) const {
  std::string word = upper_case(text);
  if (!is_among(word, choices)) reject(formatted("one of {}", choices));
  return word;
}

uint32_t Value::integer(uint32_t least, uint32_t most) const {
  const auto number = parse_number<uint32_t>(trimmed(text));
  if (!number || *number < least || *number > most) {
    reject(formatted("a whole number from {} to {}", least, most));
  }
  return *number;
}

double Value::real(double most) const {
  const auto number = real_up_to(trimmed(text), most);
  if (!number) reject(formatted("a number from 0 to {}", most));
  return *number;
}

std::set<uint32_t> Value::ranks() const {
  const auto ranges = parse_ranges(text);
  if (!ranges) reject("ranks such as 0,4-7");
  std::set<uint32_t> result;
  uint64_t listed = 0;
  for (const Range& range : *ranges) {
    listed += range.size();
    if (range.last >= kMaxRanks || listed > kMaxRanks) {
      reject(formatted("at most {0} ranks, each below {0}", kMaxRanks));
    }
    for (uint32_t rank = range.first; rank <= range.last; ++rank) result.insert(result.end(), rank);
  }
  return result;
}

Slots Value::slots(uint32_t least) const {
  if (upper_case(text) == "GPU") return {.per_gpu = true};
  const auto count = parse_number<uint32_t>(trimmed(text));
  if (!count || *count < least || *count > kMaxRanks) {
    reject(formatted("gpu or a whole number from {} to {}", least, kMaxRanks));
  }
  return {.count = *count};
}

PortRange Value::port_range() const {
  const auto range = parse_port_range(text);
  if (!range) reject("a range of ports such as 40000-40020");
  return *range;
}

std::chrono::milliseconds Value::duration() const {
  constexpr double kYearInSeconds = 365 * 24 * 3600;
  std::string_view number = trimmed(text);
  const double unit = number.ends_with('h') ? 3600 : number.ends_with('m') ? 60 : 1;
  if (unit > 1 || number.ends_with('s')) number.remove_suffix(1);
  const auto count = real_up_to(number, kYearInSeconds / unit);
  if (!count) reject("a time of up to a year, such as 30, 0.5s, 10m or 2h");
  // Not llround, for which every start of the program would load libm.
  return std::chrono::round<std::chrono::milliseconds>(
      std::chrono::duration<double>(*count * unit));
}

std::chrono::milliseconds Value::timeout() const {
  const auto time = duration();
  if (time.count() == 0) reject("a time of 0.001s or more");
  return time;
}

std::vector<std::string> Value::command_words() const {
  std::vector<std::string> words;
  try {
    words = shell_words(text);
  } catch (const UsageError& error) {
    throw UsageError("{}: {}", origin, error.what());
  }
  if (words.empty() || words.front().empty()) reject("a command");
  return words;
}

}  // namespace ringrun::launcher
