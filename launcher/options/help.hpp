#pragma once

// What --help shares with the man page and the shell completions.

#include <string>
#include <string_view>
#include <vector>

#include "launcher/options/table.hpp"

namespace ringrun::launcher {

inline constexpr std::string_view kExitStatus =
    R"(0, or that of the first rank to fail (128+N for signal N); 2 for
bad usage; 124 after --timeout; 125 if the job could not start or lost a host;
126 if PROGRAM cannot be run; 127 if it was not found.
)";

// Its spellings and negations, less the deprecated ones.
std::vector<std::string> current_spellings(const Flag& flag);

// "-np, --num-proc" or "--[no-]autotune".
std::string spellings_in_brief(const Flag& flag);

}  // namespace ringrun::launcher
