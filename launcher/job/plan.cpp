#include "launcher/job/plan.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <memory>

#include "launcher/job/placement.hpp"
#include "launcher/job/slurm_steps.hpp"
#include "launcher/process/self.hpp"
#include "launcher/process/spawn.hpp"
#include "launcher/variables.hpp"

namespace ringrun::launcher {
namespace {

namespace fs = std::filesystem;

// Hosts that get no rank are not contacted. With GPUs for slots, only the agents can tell which.
size_t count_needed_hosts(const std::vector<Host>& hosts, std::optional<uint32_t> rank_count) {
  std::vector<uint32_t> slots;
  uint64_t total = 0;
  for (const Host& host : hosts) {
    if (rank_count && total >= *rank_count) break;
    if (host.slots.per_gpu) return hosts.size();
    slots.push_back(host.slots.count);
    total += host.slots.count;
  }
  return place_ranks(slots, rank_count).back() + 1;
}

Carrier choose_carrier(const Host& host, const Options& options,
                       const std::map<std::string, std::string>& allocated) {
  const bool has_own_login = !host.user.empty() || host.port != 0;
  if (!has_own_login) {
    // Even this host's agent goes in a step of its own, where Slurm's signals reach it.
    if (options.rsh.empty() && allocated.contains(host.name)) return Carrier::kSrun;
    if (names_this_host(host.name)) return Carrier::kLocal;
  }
  return options.rsh.empty() ? Carrier::kSsh : Carrier::kRsh;
}

// A leading ~ is left for the host to expand.
std::string full_directory(const std::string& directory) {
  if (directory.starts_with('/') || directory.starts_with('~')) return directory;
  // This keeps the shell's spelling of the path. A symbolic link's target may differ by host.
  const std::unique_ptr<char, void (*)(void*)> current(::get_current_dir_name(), std::free);
  if (!current) throw Error("the current directory is gone: {}", errno_text());
  return directory.empty() ? current.get() : (fs::path(current.get()) / directory).string();
}

// A name that is found here means that very file on every host. Otherwise a host without the
// user's virtual environment would quietly run its own python.
std::string pin_program(const std::string& name, const Plan& plan) {
  if (name.find('/') != std::string::npos) return name;
  const auto search_path = variable(plan.options.exports, "PATH")
                               .value_or(variable(plan.environment, "PATH").value_or(""));
  auto path = find_on_path(name, search_path);
  // ringrun-bench is found beside a ringrun that is not on the PATH.
  if (!path && name.starts_with("ringrun")) {
    path = find_on_path(name, fs::path(own_path()).parent_path().string());
  }
  return path && path->starts_with('/') ? *path : name;
}

}  // namespace

uint32_t Plan::output_window() const {
  return std::clamp<size_t>((size_t{16} << 20) / hosts.size(), 64 << 10, 1 << 20);
}

bool Plan::may_span_hosts() const {
  if (options.is_elastic()) return options.discovery_script || spares.size() > 1;
  return hosts.size() + spares.size() > 1;
}

PlannedHost plan_host(const Plan& plan, const Host& listed) {
  PlannedHost host{listed, choose_carrier(listed, plan.options, plan.allocated)};
  if (host.carrier == Carrier::kSrun) host.gpu_flag = plan.allocated.at(host.name);
  if (host.port == 0) host.port = plan.options.ssh_port;
  if (host.identity_file.empty()) host.identity_file = plan.options.ssh_identity_file;
  host.directory = host.directory.empty() ? plan.directory : full_directory(host.directory);
  return host;
}

uint32_t slots_on(const PlannedHost& host, const Survey& survey) {
  if (!host.slots.per_gpu) return host.slots.count;
  if (survey.gpus > 0) return survey.gpus;
  throw Error(
      "{} has `gpu` for its slots, but shows no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES "
      "there, or give a number of slots",
      host.name);
}

Plan make_plan(Options options, const HostList& list, Environment environment) {
  if (options.mode == Mode::kCheck) {
    if (options.is_elastic()) options.rank_count.reset();  // Any host may come to be used.
    options.min_ranks.reset();
    options.discovery_script.reset();
    options.max_restarts = 0;
  }
  Plan plan{.options = std::move(options),
            .environment = std::move(environment),
            .machine = machine_identity(),
            .secret = random_secret()};
  plan.in_slurm_job = variable(plan.environment, "SLURM_JOB_ID").has_value();
  // Anything but a terminal may be a script's own input, as in a `while read` loop.
  plan.pipe_stdin = plan.options.forward_stdin || ::isatty(STDIN_FILENO) == 1;
  if (!plan.options.command.empty()) plan.program = pin_program(plan.options.command[0], plan);

  const bool has_nodes = list.source == HostSource::kNodes;
  if (!has_nodes) plan.allocated = slurm_nodes(plan.environment);
  if (!plan.allocated.empty()) plan.srun_environment = srun_environment(plan.environment);
  plan.directory = full_directory(plan.options.directory);
  // A script may list enough hosts later. Any other list must have them now.
  size_t needed = 0;
  if (!plan.options.discovery_script)
    needed = count_needed_hosts(list.hosts, plan.options.rank_count);
  if (plan.options.is_elastic()) needed = 0;
  const bool has_spares = plan.keeps_agents() && !has_nodes;
  for (size_t index = 0; index < (has_spares ? list.hosts.size() : needed); ++index) {
    PlannedHost host = plan_host(plan, list.hosts[index]);
    if (has_nodes) host.carrier = index == 0 ? Carrier::kLocal : Carrier::kNode;
    if (index < needed) {
      plan.hosts.push_back(std::move(host));
    } else {
      plan.spares.push_back(std::move(host));
    }
  }
  return plan;
}

Setup make_setup(const Plan& plan, HostIndex host) {
  const PlannedHost& target = plan.hosts[host];
  const Options& options = plan.options;
  Setup setup{
      .secret = target.carrier == Carrier::kNode ? plan.salt : plan.secret,
      .host = host,
      .heartbeat_timeout = options.heartbeat_timeout,
      .grace_period = options.grace_period,
      .output_window = plan.output_window(),
      .has_peers = plan.may_span_hosts(),
      .count_gpus = target.slots.per_gpu,
      .reserve_master_port = host == 0 || plan.keeps_agents(),
      .stays = plan.keeps_agents(),
      .is_elastic = options.is_elastic(),
  };
  if (options.tf_config) {
    setup.worker_ports = std::min(target.slots.per_gpu ? kMaxRanks : target.slots.count,
                                  options.rank_count.value_or(kMaxRanks));
  }
  if (target.carrier != Carrier::kNode) describe_work(setup, plan, host);
  return setup;
}

void describe_work(Setup& setup, const Plan& plan, HostIndex host) {
  const PlannedHost& target = plan.hosts[host];
  const Options& options = plan.options;
  setup.program = plan.program;
  setup.arguments = options.command;
  setup.directory = target.directory;
  setup.unsets = options.unsets;
  setup.exports = options.exports;
  setup.interfaces = options.network_interfaces;
  setup.ports = options.ports;
  setup.scheduler_signals_workers = target.carrier == Carrier::kSrun || plan.is_srun_task;
  if (target.carrier != Carrier::kLocal) {
    setup.forwarded = plan.environment;
    // A step on this very host keeps the user's choice of GPUs.
    const bool is_here = target.carrier == Carrier::kSrun &&
                         (target.name == variable(plan.environment, "SLURMD_NODENAME") ||
                          names_this_host(target.name));
    std::erase_if(setup.forwarded, [is_here](const auto& entry) {
      return is_login_variable(entry.first) || (!is_here && is_machine_variable(entry.first));
    });
  }
}

}  // namespace ringrun::launcher
