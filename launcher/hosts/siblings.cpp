#include "launcher/hosts/siblings.hpp"

#include "common/error.hpp"
#include "common/settings.hpp"
#include "rendezvous/ticket.hpp"

namespace ringrun::launcher {

// Slurm numbers its batch, external and interactive steps from the top of the range.
bool in_srun_step(const Environment& environment) {
  constexpr uint32_t kFirstSpecialStep = 0xfffffff0;
  return number_in(environment, "SLURM_STEP_ID").value_or(kFirstSpecialStep) < kFirstSpecialStep;
}

uint32_t count_sibling_tasks(const Environment& environment) {
  const auto task = number_in(environment, "SLURM_PROCID");
  // `srun --pty bash` gives its terminal to task 0 alone; what is typed there runs once.
  const bool has_terminal = variable(environment, "SLURM_PTY_PORT") && task == 0U;
  if (!in_srun_step(environment) || !task || has_terminal) return 1;
  return number_in(environment, "SLURM_STEP_NUM_TASKS").value_or(1);
}

void refuse_sibling_launchers(const Environment& environment) {
  const auto refuse_many = [&](std::string_view starter, const char* rank, const char* size) {
    const uint32_t copies = number_in(environment, size).value_or(1);
    if (copies < 2 || !variable(environment, rank)) return;
    throw UsageError(
        "{0} started {1} copies of ringrun, and each would run a job of its own; drop {0}, since "
        "ringrun starts the ranks itself (if you do want separate jobs, unset {2})",
        starter, copies, size);
  };
  refuse_many("mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE");
  // srun may set PMI_SIZE as well, but only MPICH's mpirun sets MPI_LOCALRANKID.
  const bool under_srun = environment.contains("SLURM_STEP_ID");
  if (!rendezvous::pmi_is_ringruns(environment)) {
    refuse_many("mpirun", under_srun ? "MPI_LOCALRANKID" : "PMI_RANK", "PMI_SIZE");
  }
  if (count_sibling_tasks(environment) > 1) {
    refuse_many("srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS");
  }
}

}  // namespace ringrun::launcher
