#include "cmd/manual/parts.hpp"
#include "common/format.hpp"
#include "common/text.hpp"
#include "launcher/options/help.hpp"

namespace ringrun::manual {
namespace {

// Unescaped, roff would turn dashes and quotes into ones that cannot be pasted into a shell.
std::string roff(std::string_view text) {
  std::string result;
  for (const char character : text) {
    switch (character) {
      case '\\':
        result += "\\e";
        break;
      case '-':
        result += "\\-";
        break;
      case '\'':
        result += "\\(aq";
        break;
      default:
        result += character;
    }
  }
  return result;
}

std::string entry(const launcher::Flag& flag) {
  std::string text = formatted(".TP\n\\fB{}\\fR", roff(launcher::spellings_in_brief(flag)));
  if (!flag.value_name.empty()) text += formatted(" \\fI{}\\fR", roff(flag.value_name));
  text += formatted("\n{}{}.\n", flag.help == flag.variable ? "Sets " : "", roff(flag.help));
  if (!flag.needs.empty()) text += formatted("Only with \\fB{}\\fR.\n", roff(flag.needs));
  if (!flag.config_key.empty()) {
    text += formatted("In the configuration file: \\fB{}\\fR.\n", roff(flag.config_key));
  }
  return text;
}

}  // namespace

std::string man_options() {
  std::string text;
  for (const launcher::FlagSection& section : launcher::flag_sections()) {
    text += formatted(".SS \"{}\"\n", roff(section.title));
    for (const launcher::Flag& flag : section.flags) {
      if (!flag.spellings.empty()) text += entry(flag);
    }
  }
  return text;
}

std::string man_exit_status() { return roff(launcher::kExitStatus); }

}  // namespace ringrun::manual
