#include "common/settings.hpp"

#include <strings.h>

#include <algorithm>
#include <initializer_list>
#include <string>

namespace ringrun {

std::optional<bool> parse_boolean(std::string_view text) {
  const auto is_among = [word = std::string(text)](std::initializer_list<const char*> words) {
    return std::any_of(words.begin(), words.end(),
                       [&](const char* each) { return ::strcasecmp(word.c_str(), each) == 0; });
  };
  if (is_among({"true", "yes", "on", "1"})) return true;
  if (is_among({"false", "no", "off", "0"})) return false;
  return std::nullopt;
}

bool is_enabled(const Environment& environment, std::string_view name) {
  const auto word = parse_boolean(trimmed(variable(environment, name).value_or("0")));
  return word ? *word : number_setting(environment, name, 0, "1 or 0") != 0;
}

}  // namespace ringrun
