#pragma once

// The parts of the man page and of the completion scripts that come from the table of flags.

#include <string>
#include <string_view>

namespace ringrun::manual {

std::string man_options();
std::string man_exit_status();

// The rows of an array: each spelling, its number of values, and what those are.
std::string bash_flags();

// The rows of an array: a specification for _arguments of each spelling.
std::string zsh_flags();

// `text` with each of the `special` characters behind a backslash.
inline std::string backslashed(std::string_view text, std::string_view special) {
  std::string result;
  for (const char character : text) {
    if (special.find(character) != std::string_view::npos) result += '\\';
    result += character;
  }
  return result;
}

}  // namespace ringrun::manual
