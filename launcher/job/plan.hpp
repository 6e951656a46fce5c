#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "common/auth.hpp"
#include "common/environment.hpp"
#include "launcher/hosts/host.hpp"
#include "launcher/options/options.hpp"
#include "launcher/protocol.hpp"

namespace ringrun::launcher {

// What carries an agent's channel. kNode is the connection that another node's launcher has made.
enum class Carrier : uint8_t { kLocal, kSsh, kSrun, kRsh, kNode };

struct PlannedHost : Host {
  Carrier carrier = Carrier::kSsh;
  std::string gpu_flag;  // What srun has to ask for to get the node's GPUs.
  int socket = -1;       // For kNode. It outlives the job.
};

// Everything about a job that is known before any host is contacted.
struct Plan {
  Options options;
  // One for each login, with the flags' port and key, and a full directory, filled in. The launcher
  // adds those that it logs in to later.
  std::deque<PlannedHost> hosts;
  // Hosts to log in to when they are needed. In an elastic job, that is all of them.
  std::vector<PlannedHost> spares;
  std::string directory;
  std::map<std::string, std::string> allocated;  // Slurm's nodes, with their GPU flags.
  Environment environment;
  Environment srun_environment;
  std::string program;
  std::string machine;
  Secret secret;
  Secret salt;  // What another node needs, beside the secret of all nodes, to work that one out.
  bool pipe_stdin = false;
  bool in_slurm_job = false;
  bool is_srun_task = false;
  bool runs_mpirun = false;  // As its only worker.

  // How much unwritten output each agent may have in the launcher.
  uint32_t output_window() const;
  // Whether agents outlive their workers, to start others.
  bool keeps_agents() const { return options.is_elastic() || options.max_restarts > 0; }
  bool may_span_hosts() const;
};

// Throws UsageError.
Plan make_plan(Options options, const HostList& list, Environment environment);

PlannedHost plan_host(const Plan& plan, const Host& listed);
// The host's slots, once its GPUs have been counted. Throws Error if there are none.
uint32_t slots_on(const PlannedHost& host, const Survey& survey);

Setup make_setup(const Plan& plan, HostIndex host);
// Fills in the part of a Setup that each node's own command line decides.
void describe_work(Setup& setup, const Plan& plan, HostIndex host);

}  // namespace ringrun::launcher
