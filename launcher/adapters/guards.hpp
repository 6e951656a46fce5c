#pragma once

#include <string>
#include <vector>

#include "common/environment.hpp"

// Many programs that find no sign of their own launcher run as rank 0 of 1, and N such copies
// overwrite each other's checkpoints. These variables make them join the job, or stop. They are
// defaults, which the user's own values replace.
namespace ringrun::launcher {

// Stops Open MPI and other users of PMIx. An mpirun that inherits it works as ever.
Environment open_mpi_guard();
// Stops MPICH and its relatives, unless their own mpirun replaces it.
Environment mpich_guard();
// Stops a Horovod that has only Gloo, when mpirun starts it.
Environment gloo_horovod_guard(size_t size);
// Stops MultiWorkerMirroredStrategy, and no other part of TensorFlow.
Environment tensorflow_guard();
// Makes a Lightning Trainer that does not name its devices or nodes span the job.
Environment lightning_defaults(size_t machines, size_t local_size);
// Makes Accelerate and Hugging Face's Trainer join over Gloo. Only for a host without accelerators,
// since it would keep them off one.
Environment accelerate_on_cpus();
bool has_accelerator(const Environment& environment);

// What to type instead, if a failed rank's last lines show that a guard has stopped it.
std::string guard_advice(const std::vector<std::string>& last_errors);

}  // namespace ringrun::launcher
