#include <cstdio>
#include <map>

#include "cmd/manual/parts.hpp"
#include "common/error.hpp"
#include "common/fd.hpp"
#include "common/text.hpp"
#include "launcher/options/actions.hpp"

namespace ringrun::manual {
namespace {

constexpr size_t kLargestTemplate = 1 << 20;

std::string filled(std::string text) {
  const std::map<std::string_view, std::string> parts = {
      {"@VERSION@", RINGRUN_VERSION},   {"@LOG_LEVELS@", std::string(launcher::kLogLevels)},
      {"@MAN_OPTIONS@", man_options()}, {"@MAN_EXIT_STATUS@", man_exit_status()},
      {"@BASH_FLAGS@", bash_flags()},   {"@ZSH_FLAGS@", zsh_flags()},
  };
  for (const auto& [marker, part] : parts) {
    const size_t position = text.find(marker);
    if (position != std::string::npos) text.replace(position, marker.size(), trimmed(part));
  }
  return text;
}

void fill(const std::string& source, const std::string& output) {
  const auto text = read_file(source, kLargestTemplate);
  if (!text) throw Error("cannot read {}: {}", source, errno_text());
  replace_file(output, filled(*text), 0644);
}

}  // namespace
}  // namespace ringrun::manual

int main(int argc, char** argv) try {
  if (argc != 3) throw ringrun::Error("usage: fill_template TEMPLATE OUTPUT");
  ringrun::manual::fill(argv[1], argv[2]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "fill_template: %s\n", error.what());
  return 1;
}
