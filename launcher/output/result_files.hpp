#pragma once

#include <string>

#include "common/environment.hpp"
#include "common/fd.hpp"
#include "launcher/options/options.hpp"

// These are made before the job, so that a bad path fails at once with a UsageError, and an earlier
// job's file cannot pass for this one's.
namespace ringrun::launcher {

// None for an empty path.
Fd create_summary(const std::string& path);

// It stays empty unless the ranks use the library.
void create_timeline(const Options& options, const Environment& environment);

}  // namespace ringrun::launcher
