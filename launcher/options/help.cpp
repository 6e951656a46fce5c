#include "launcher/options/help.hpp"

#include <algorithm>

#include "common/format.hpp"
#include "common/text.hpp"
#include "launcher/options/options.hpp"

namespace ringrun::launcher {
namespace {

constexpr size_t kWidth = 80;
constexpr size_t kHelpColumn = 30;

constexpr std::string_view kIntroduction =
    R"(Usage: ringrun [FLAG...] [NAME=VALUE...] PROGRAM [ARGUMENT...]

Runs PROGRAM once for each rank, on this host or across many.

  ringrun -np 4 python train.py                    four ranks here
  ringrun -np 8 -H a:4,b:4 python train.py         four each on a and b
  ringrun --slots-per-host gpu python train.py     one on each allocated GPU
)";

std::string entry(const Flag& flag) {
  std::string text;
  std::string line = "  " + spellings_in_brief(flag);
  if (!flag.value_name.empty()) line += formatted(" {}", flag.value_name);
  const auto end_line = [&] { text += std::exchange(line, "") + "\n"; };
  if (line.size() + 2 > kHelpColumn) end_line();
  for (const std::string_view word : split(flag.help, " ")) {
    if (line.size() + 1 + word.size() > kWidth) end_line();
    line.resize(std::max(line.size() + 1, kHelpColumn), ' ');
    line += word;
  }
  end_line();
  return text;
}

}  // namespace

std::vector<std::string> current_spellings(const Flag& flag) {
  const auto deprecated = split(flag.deprecated, " ");
  std::vector<std::string> current;
  for (const std::string_view list : {flag.spellings, flag.negations}) {
    for (const std::string_view spelling : split(list, " ")) {
      if (std::find(deprecated.begin(), deprecated.end(), spelling) != deprecated.end()) continue;
      current.emplace_back(spelling);
    }
  }
  return current;
}

std::string spellings_in_brief(const Flag& flag) {
  const std::string_view bare_name = flag.name().substr(2);
  if (flag.negations == formatted("--no-{}", bare_name)) return formatted("--[no-]{}", bare_name);
  return joined(current_spellings(flag), ", ");
}

std::string help_text() {
  std::string text(kIntroduction);
  for (const FlagSection& section : flag_sections()) {
    text += formatted("\n{}:\n", section.title);
    for (const Flag& flag : section.flags) {
      if (!flag.spellings.empty()) text += entry(flag);
    }
  }
  return text + formatted("\nExit status: {}", kExitStatus);
}

}  // namespace ringrun::launcher
