#include <algorithm>
#include <array>

#include "cmd/manual/parts.hpp"
#include "common/format.hpp"
#include "common/text.hpp"
#include "launcher/options/help.hpp"

namespace ringrun::manual {
namespace {

using launcher::Flag;

// What a value is, by its flag's name or else its own. Both scripts complete each of these kinds.
constexpr auto kKinds = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"--hosts", "hosts"},
    {"--network-interfaces", "interfaces"},
    {"--network-interface", "interfaces"},
    {"-x", "variable"},
    {"--unset", "variable"},
    {"FILE", "file"},
    {"SCRIPT", "file"},
    {"DIR", "directory"},
    {"COMMAND", "command"},
    {"LEVEL", "level"},
    {"N|gpu", "slots"},
});

std::string_view kind_of_value(const Flag& flag) {
  for (const auto& [name, kind] : kKinds) {
    if (name == flag.name() || name == flag.value_name) return kind;
  }
  return "text";
}

// The spellings of the other flags in the group of `flag`.
std::string excluded_by(const Flag& flag) {
  std::vector<std::string> excluded;
  for (const Flag* other : launcher::all_flags()) {
    if (other == &flag || flag.group.empty() || other->group != flag.group) continue;
    std::ranges::copy(launcher::current_spellings(*other), std::back_inserter(excluded));
  }
  return excluded.empty() ? "" : formatted("({})", joined(excluded, " "));
}

// Every flag may be repeated, hence the star.
std::string zsh_specification(const Flag& flag, std::string_view spelling) {
  const auto values = split(flag.value_name, " ");
  std::string text = formatted("{}*{}{}[{}]", excluded_by(flag), spelling,
                               values.empty() ? "" : "=", backslashed(flag.help, "[]\\"));
  for (const std::string_view value : values) {
    text += formatted(":{0}:{{_ringrun_value {1} '{0}'}}", backslashed(value, ":"),
                      kind_of_value(flag));
  }
  return text;
}

template <class Describe>
std::string row_for_each_spelling(Describe describe) {
  std::string text;
  for (const Flag* flag : launcher::all_flags()) {
    for (const std::string& spelling : launcher::current_spellings(*flag)) {
      text += formatted("    \"{}\"\n", backslashed(describe(*flag, spelling), "\"$`\\"));
    }
  }
  return text;
}

}  // namespace

std::string bash_flags() {
  return row_for_each_spelling([](const Flag& flag, std::string_view spelling) {
    return formatted("{} {} {}", spelling, split(flag.value_name, " ").size(), kind_of_value(flag));
  });
}

std::string zsh_flags() { return row_for_each_spelling(zsh_specification); }

}  // namespace ringrun::manual
