#include "rendezvous/meeting/task.hpp"

#include <sys/socket.h>

#include <array>

#include "common/error.hpp"
#include "common/interfaces.hpp"
#include "common/text.hpp"
#include "rendezvous/ticket.hpp"

namespace ringrun::rendezvous {
namespace {

std::string value(const Environment& environment, std::string_view name) {
  return variable(environment, name).value_or("");
}

// Its run ID is "none" by default, and its address may be a loopback one on many machines.
std::string torchrun_job(const Environment& environment, bool is_on_one_host) {
  const std::string port = value(environment, "MASTER_PORT");
  if (port.empty()) return {};
  return formatted(
      "{} {} {} {}", is_on_one_host ? machine_identity() : value(environment, "MASTER_ADDR"), port,
      value(environment, "TORCHELASTIC_RUN_ID"), value(environment, "TORCHELASTIC_RESTART_COUNT"));
}

// Open MPI 4 makes a random key for each job, and 5 a name with mpirun's host and process.
std::string open_mpi_job(const Environment& environment, bool /*is_on_one_host*/) {
  return variable(environment, "OMPI_MCA_orte_precondition_transports")
      .value_or(value(environment, "PMIX_NAMESPACE"));
}

// Hydra names no job in the environment, but one host's tasks all have a socket to one proxy.
std::string hydra_job(const Environment& environment, bool is_on_one_host) {
  ucred proxy{};
  socklen_t size = sizeof proxy;
  const int socket = parse_number<int>(value(environment, "PMI_FD")).value_or(-1);
  if (!is_on_one_host || ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &proxy, &size) != 0) {
    return {};
  }
  return formatted("{} {}", machine_identity(), proxy.pid);
}

std::string slurm_job(const Environment& environment, bool /*is_on_one_host*/) {
  return slurm_step_name(environment);
}

std::string no_job(const Environment& /*environment*/, bool /*is_on_one_host*/) { return {}; }

struct Launcher {
  const char* name;
  const char* evidence;
  const char* rank;
  const char* size;
  const char* local_size;
  std::string (*job)(const Environment&, bool is_on_one_host);
};

// Innermost first: torchrun and mpirun often run inside a step of srun. SLURM_NTASKS is no
// evidence, since a batch script has it too.
constexpr std::array<Launcher, 6> kLaunchers{{
    {"torchrun", "TORCHELASTIC_RUN_ID", "RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", torchrun_job},
    {"mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
     "OMPI_COMM_WORLD_LOCAL_SIZE", open_mpi_job},
    {"mpirun", "MPI_LOCALNRANKS", "PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS", hydra_job},
    {"srun", "SLURM_PROCID", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_TASKS_PER_NODE",
     slurm_job},
    {"an MPI launcher", "PMI_RANK", "PMI_RANK", "PMI_SIZE", "", no_job},
    {"a launcher like torchrun", "RANK", "RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", torchrun_job},
}};

}  // namespace

bool is_under_mpirun(const Environment& environment) {
  const bool has_pmi = variable(environment, "PMI_FD") || variable(environment, "PMI_PORT");
  return variable(environment, "OMPI_COMM_WORLD_RANK") ||
         (variable(environment, "MPI_LOCALNRANKS") && has_pmi && !pmi_is_ringruns(environment));
}

std::string slurm_step_name(const Environment& environment) {
  return formatted("{} {}.{}", value(environment, "SLURM_CLUSTER_NAME"),
                   value(environment, "SLURM_JOB_ID"), value(environment, "SLURM_STEP_ID"));
}

std::optional<Task> find_task(const Environment& environment) {
  // Then torchrun's variables are those of a ringrun around it.
  const bool is_mpirun_in_ringrun =
      is_under_mpirun(environment) && variable(environment, "RINGRUN_RANK");
  for (const Launcher& launcher : kLaunchers) {
    if (is_mpirun_in_ringrun && launcher.name != std::string_view("mpirun")) continue;
    const uint32_t size = parse_number<uint32_t>(value(environment, launcher.size)).value_or(0);
    if (size == 0 || !variable(environment, launcher.evidence)) continue;
    // Several one-task jobs inside one step of srun are not one job.
    if (size == 1) break;
    const auto rank = parse_number<uint32_t>(value(environment, launcher.rank));
    if (!rank || *rank >= size) {
      throw Error("{} is {}, so {} must be a number below that", launcher.size, size,
                  launcher.rank);
    }
    const bool is_on_one_host = value(environment, launcher.local_size) == std::to_string(size);
    return Task{launcher.name, *rank, size, is_on_one_host,
                launcher.job(environment, is_on_one_host)};
  }
  return std::nullopt;
}

}  // namespace ringrun::rendezvous
