#pragma once

#include <string>

#include "launcher/hosts/roster.hpp"

namespace ringrun::launcher {

inline constexpr size_t kMaxHostfileBytes = size_t{16} * 1024 * 1024;
inline constexpr size_t kMaxHostfileLine = size_t{64} * 1024;

// Reads lines of "[USER@]HOST[:SLOTS] [KEY=VALUE...]", a grammar that covers the hostfiles of
// Horovod, Open MPI, MPICH, DeepSpeed, PBS and LSF. Throws UsageError, naming file and line.
Roster read_hostfile(const std::string& path);
// The same for text, which messages call `name`.
Roster read_host_lines(std::string_view content, std::string_view name);

}  // namespace ringrun::launcher
