#include "launcher/job/assignment.hpp"

#include <algorithm>
#include <initializer_list>

#include "common/format.hpp"
#include "launcher/adapters/guards.hpp"
#include "launcher/adapters/pmi_wire.hpp"
#include "rendezvous/ticket.hpp"

namespace ringrun::launcher {
namespace {

struct Seat {
  uint32_t rank;
  size_t size;
  uint32_t machine;
  size_t machines;
  rendezvous::Position position;
};

void set(Environment& environment, std::initializer_list<const char*> names, size_t value) {
  for (const char* name : names) environment[name] = std::to_string(value);
}

Environment rank_variables(const Seat& seat) {
  Environment variables;
  const rendezvous::Position& position = seat.position;
  set(variables, {"RINGRUN_RANK", "HOROVOD_RANK", "RANK", "ROLE_RANK"}, seat.rank);
  set(variables, {"RINGRUN_SIZE", "HOROVOD_SIZE", "WORLD_SIZE", "ROLE_WORLD_SIZE"}, seat.size);
  set(variables, {"RINGRUN_LOCAL_RANK", "HOROVOD_LOCAL_RANK", "LOCAL_RANK"}, position.local_rank);
  set(variables, {"RINGRUN_LOCAL_SIZE", "HOROVOD_LOCAL_SIZE", "LOCAL_WORLD_SIZE"},
      position.local_size);
  set(variables, {"RINGRUN_CROSS_RANK", "HOROVOD_CROSS_RANK"}, position.cross_rank);
  set(variables, {"RINGRUN_CROSS_SIZE", "HOROVOD_CROSS_SIZE"}, position.cross_size);
  set(variables, {"GROUP_RANK"}, seat.machine);
  set(variables, {"GROUP_WORLD_SIZE"}, seat.machines);
  return variables;
}

// Every agent is task 0 of 1 in its own step. Programs that read Slurm's variables must see the
// ranks of the whole job instead.
void rewrite_slurm_task(Environment& variables, const Seat& seat) {
  set(variables, {"SLURM_PROCID"}, seat.rank);
  set(variables, {"SLURM_NTASKS", "SLURM_NPROCS", "SLURM_STEP_NUM_TASKS"}, seat.size);
  set(variables, {"SLURM_LOCALID"}, seat.position.local_rank);
  set(variables, {"SLURM_NTASKS_PER_NODE"}, seat.position.local_size);
  set(variables, {"SLURM_NODEID"}, seat.machine);
  set(variables, {"SLURM_NNODES", "SLURM_JOB_NUM_NODES", "SLURM_STEP_NUM_NODES"}, seat.machines);
}

// As Hydra sets them. Many programs choose their GPU by the last two.
void add_pmi_variables(Environment& variables, const Seat& seat) {
  set(variables, {"PMI_RANK"}, seat.rank);
  set(variables, {"PMI_SIZE"}, seat.size);
  set(variables, {"MPI_LOCALRANKID"}, seat.position.local_rank);
  set(variables, {"MPI_LOCALNRANKS"}, seat.position.local_size);
}

Environment host_defaults(const Options& options, const Seat& seat) {
  // The first two are torchrun's. Every rank would otherwise start a thread on every core.
  Environment defaults{{"TORCH_NCCL_ASYNC_ERROR_HANDLING", "1"}};
  if (seat.position.local_size > 1) defaults.emplace("OMP_NUM_THREADS", "1");
  if (seat.size == 1) return defaults;
  if (options.serve_pmi) defaults.merge(open_mpi_guard());
  if (!options.tf_config) defaults.merge(tensorflow_guard());
  defaults.merge(lightning_defaults(seat.machines, seat.position.local_size));
  return defaults;
}

Environment job_variables(const Plan& plan, const Arrangement& arrangement) {
  Environment variables{
      {"PYTHONUNBUFFERED", "1"},
      {"MASTER_ADDR", arrangement.master.address},
      {"MASTER_PORT", std::to_string(arrangement.master.port)},
      {"ROLE_NAME", "default"},
      {"TORCHELASTIC_RUN_ID", digest(to_hex(plan.secret))},
      {"TORCHELASTIC_RESTART_COUNT", std::to_string(arrangement.generation)},
      {"RINGRUN_RESTART_COUNT", std::to_string(arrangement.generation)},
      {"TORCHELASTIC_MAX_RESTARTS", std::to_string(plan.options.max_restarts)},
      // Rank 0 serves torch's store. With True, every rank would wait for the launcher to.
      {"TORCHELASTIC_USE_AGENT_STORE", "False"},
  };
  if (plan.options.share_gpu) variables.emplace("RINGRUN_SHARE_GPU", "1");
  return variables;
}

// What all hosts have in common.
Start job_start(const Plan& plan, const Arrangement& arrangement) {
  const auto size = static_cast<uint32_t>(arrangement.host_of_rank.size());
  Start start{.shared = job_variables(plan, arrangement),
              .pipe_stdin = plan.pipe_stdin,
              .serve_gloo = plan.options.controller == Controller::kGloo,
              .tf_workers = arrangement.tf_workers};
  if (size == 1) return start;
  start.cpu_defaults = accelerate_on_cpus();
  if (plan.options.serve_pmi) {
    // MPICH names its shared memory after this.
    start.pmi = {formatted("ringrun_{}_{}", digest(to_hex(plan.secret)), arrangement.generation),
                 size, pmi_process_mapping(arrangement.layout.machine_of_rank)};
  }
  return start;
}

// `worker` is what the agent calls it: its rank, unless it is late.
void add_worker(Start& start, const Plan& plan, const Arrangement& arrangement, HostIndex host,
                const Seat& seat, uint32_t worker) {
  const Arrangement::Site& site = arrangement.sites.at(host);
  Environment identity = rank_variables(seat);
  if (start.workers.empty()) {
    start.interface = site.interface;
    start.defaults = host_defaults(plan.options, seat);
  }
  // Horovod on Gloo groups its local ranks by this name, so there a machine must have only one.
  identity["HOROVOD_HOSTNAME"] =
      start.serve_gloo ? arrangement.layout.machines[seat.machine].name : plan.hosts[host].name;
  if (start.pmi) add_pmi_variables(identity, seat);
  if (plan.in_slurm_job) rewrite_slurm_task(identity, seat);
  rendezvous::Ticket ticket{site.rendezvous, plan.secret, arrangement.generation, seat.rank,
                            plan.options.ports};
  if (plan.options.is_elastic()) ticket.worker = worker;
  rendezvous::export_ticket(ticket, identity);
  start.workers.push_back({worker, std::move(identity)});
}

}  // namespace

Starts make_starts(const Plan& plan, const Arrangement& arrangement) {
  // mpirun would pass its own variables on to every rank.
  if (plan.runs_mpirun) return {{0, {.workers = {Assignment{}}, .pipe_stdin = plan.pipe_stdin}}};
  const Start common = job_start(plan, arrangement);
  const rendezvous::Layout& layout = arrangement.layout;
  const auto positions = rendezvous::positions(layout.machine_of_rank);
  Starts starts;
  for (uint32_t rank = 0; rank < positions.size(); ++rank) {
    const HostIndex host = arrangement.host_of_rank[rank];
    const Seat seat{rank, positions.size(), layout.machine_of_rank[rank], layout.machines.size(),
                    positions[rank]};
    add_worker(starts.try_emplace(host, common).first->second, plan, arrangement, host, seat, rank);
  }
  return starts;
}

Starts make_late_starts(const Plan& plan, const Arrangement& expected,
                        const std::vector<LateWorker>& workers) {
  Start common = job_start(plan, expected);
  common.pmi.reset();
  common.serve_gloo = false;
  const rendezvous::Layout& layout = expected.layout;
  const auto positions = rendezvous::positions(layout.machine_of_rank);
  Starts starts;
  for (const LateWorker& worker : workers) {
    const HostIndex host = expected.host_of_rank[worker.index];
    Seat seat{worker.rank, std::max<size_t>(positions.size(), worker.rank + 1),
              layout.machine_of_rank[worker.index], layout.machines.size(),
              positions[worker.index]};
    seat.position.local_rank = worker.local_rank;
    seat.position.local_size = std::max(seat.position.local_size, worker.local_rank + 1);
    add_worker(starts.try_emplace(host, common).first->second, plan, expected, host, seat,
               worker.id);
  }
  return starts;
}

}  // namespace ringrun::launcher
