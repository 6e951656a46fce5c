#pragma once

#include <cstdint>

#include "common/environment.hpp"

// Whether srun or mpirun has started this launcher, and others beside it.
namespace ringrun::launcher {

bool in_srun_step(const Environment& environment);

// The tasks of the srun step that this process is in, if they all run the same command; else 1.
uint32_t count_sibling_tasks(const Environment& environment);

// Throws UsageError if this process is one of several that srun or mpirun started.
void refuse_sibling_launchers(const Environment& environment);

}  // namespace ringrun::launcher
