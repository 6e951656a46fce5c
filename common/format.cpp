#define FMT_HEADER_ONLY
#include "common/format.hpp"

#include <fmt/format.h>

namespace ringrun {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

std::string joined(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) {
    if (&part != parts.data()) text += separator;
    text += part;
  }
  return text;
}

std::string describe_ranks(std::span<const uint32_t> ranks) {
  std::vector<std::string> runs;
  for (size_t index = 0; index < ranks.size(); ++index) {
    const uint32_t first = ranks[index];
    while (index + 1 < ranks.size() && ranks[index + 1] == ranks[index] + 1) ++index;
    const uint32_t last = ranks[index];
    runs.push_back(first == last ? formatted("{}", first) : formatted("{}-{}", first, last));
  }
  return (ranks.size() > 1 ? "ranks " : "rank ") + joined(runs, ", ");
}

std::string in_quotes(std::string_view text) {
  std::string result = "'";
  for (const char character : text) {
    const auto code = static_cast<unsigned char>(character);
    if (code < 0x20 || code == 0x7f) {
      result += formatted("\\x{:02x}", code);
    } else {
      result += character;
    }
  }
  return result + "'";
}

}  // namespace ringrun
