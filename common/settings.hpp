#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "common/environment.hpp"
#include "common/error.hpp"
#include "common/text.hpp"

// Variables by which users configure the library. A value that makes no sense throws Error.
namespace ringrun {

// Takes true, yes, on and 1, and their opposites, in any case.
std::optional<bool> parse_boolean(std::string_view text);

// False if the variable is unset.
bool is_enabled(const Environment& environment, std::string_view name);

// For other programs' variables: none if it is unset or no count.
inline std::optional<uint32_t> number_in(const Environment& environment, std::string_view name) {
  return parse_number<uint32_t>(variable(environment, name).value_or(""));
}

// A number from 0 up. `expected` describes it for the error.
template <class Number>
Number number_setting(const Environment& environment, std::string_view name, Number otherwise,
                      std::string_view expected) {
  const auto text = variable(environment, name);
  if (!text) return otherwise;
  const auto number = parse_number<Number>(trimmed(*text));
  if (number && *number >= Number{}) return *number;
  throw Error("{} is {}, but must be {}", name, in_quotes(*text), expected);
}

}  // namespace ringrun
