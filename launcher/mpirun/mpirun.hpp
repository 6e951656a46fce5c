#pragma once

#include "launcher/job/outcome.hpp"
#include "launcher/job/plan.hpp"

namespace ringrun::launcher {

// For --mpi: runs the job through the mpirun on the PATH, and reports its end. That mpirun is the
// one worker of a local job, so signals, time limits and clean-up reach it as they reach any rank.
// Throws UsageError or Error.
Outcome run_mpirun(const Plan& job, const Fd& summary);

}  // namespace ringrun::launcher
