#pragma once

#include <string>
#include <string_view>
#include <vector>

// What this running program is.
namespace ringrun::launcher {

// Names the program even after its file has been replaced or deleted.
inline constexpr const char* kOwnImage = "/proc/self/exe";

std::string own_path();

// Changes what `ps` shows, as far as it fits. Words are separated by null bytes.
void rewrite_command_line(std::string_view words);

// The signals that end or warn a job. SIGHUP is left out under nohup.
std::vector<int> outside_signals();

// The linker's hash of the program's content. A launcher and its agents must have the same one.
std::string build_id();

}  // namespace ringrun::launcher
