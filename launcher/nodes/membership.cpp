#include "launcher/nodes/membership.hpp"

#include <algorithm>
#include <thread>

#include "common/error.hpp"
#include "common/text.hpp"
#include "launcher/agent/gpu_count.hpp"
#include "launcher/hosts/ranges.hpp"
#include "launcher/hosts/siblings.hpp"
#include "launcher/nodes/shared_secret.hpp"
#include "launcher/options/value.hpp"
#include "launcher/process/capture.hpp"
#include "launcher/process/self.hpp"

namespace ringrun::launcher {
namespace {

// Below the ports that Linux hands out by itself.
constexpr PortRange kSlurmPorts{20000, 29999};

// What the flags, and whatever started this launcher, say about the job.
struct Clues {
  std::optional<Value> count;
  std::optional<Value> rank;
  std::optional<Value> address;
  std::optional<Value> slots;
  std::string slurm_step;
};

std::optional<Value> value_of(const Environment& environment, const std::string& name) {
  const auto text = variable(environment, name);
  return text ? std::optional<Value>({name, *text}) : std::nullopt;
}

std::optional<Value> master_of(const Environment& environment, const std::string& prefix) {
  const auto host = variable(environment, prefix + "MASTER_ADDR");
  const auto port = variable(environment, prefix + "MASTER_PORT");
  if (!host || !port) return std::nullopt;
  return Value{formatted("{0}MASTER_ADDR:{0}MASTER_PORT", prefix), *host + ":" + *port};
}

Clues clues_of_starter(const Environment& environment) {
  // A worker of ringrun or torchrun has such variables too, but is no node.
  if (variable(environment, "TORCHELASTIC_RUN_ID")) return {};
  if (count_sibling_tasks(environment) > 1) {
    return {.count = value_of(environment, "SLURM_STEP_NUM_TASKS"),
            .rank = value_of(environment, "SLURM_PROCID"),
            .slurm_step = rendezvous::slurm_step_name(environment)};
  }
  if (variable(environment, "PET_NNODES")) {
    const std::optional<Value> master = master_of(environment, "PET_");
    return {value_of(environment, "PET_NNODES"), value_of(environment, "PET_NODE_RANK"),
            master ? master : master_of(environment, ""),
            value_of(environment, "PET_NPROC_PER_NODE")};
  }
  // An older PyTorchJob counts its pods as ranks.
  if (variable(environment, "KUBERNETES_SERVICE_HOST") && master_of(environment, "")) {
    return {value_of(environment, "WORLD_SIZE"), value_of(environment, "RANK"),
            master_of(environment, "")};
  }
  return {};
}

Clues gather_clues(const Options& options, const Environment& environment) {
  const bool names_hosts = options.hosts || options.hostfile;
  const bool is_own_job = options.mode != Mode::kCheck && options.controller != Controller::kMpi;
  if (options.node_count && (names_hosts || !is_own_job)) {
    throw UsageError(
        "--nnodes joins launchers that something else starts, so it cannot go with -H, "
        "--hostfile, --mpi or --check");
  }
  Clues clues = clues_of_starter(environment);
  if (names_hosts || !is_own_job) {
    const bool is_one_of_several_pods =
        clues.count && clues.count->text != "1" && clues.slurm_step.empty();
    if (is_one_of_several_pods && options.mode == Mode::kRun) {
      throw UsageError(
          "this is one of several pods, and with -H, --hostfile or --mpi each would run a job of "
          "its own. Drop that flag, or unset PET_NNODES and WORLD_SIZE if that is meant");
    }
    clues = {};
  }
  if (options.node_count) clues.count = {"--nnodes", std::to_string(*options.node_count)};
  if (options.node_rank) clues.rank = {"--node-rank", std::to_string(*options.node_rank)};
  if (!options.rendezvous.empty()) clues.address = {"--rendezvous", options.rendezvous};
  if (!clues.count && (options.node_rank || !options.rendezvous.empty())) {
    throw UsageError("--node-rank and --rendezvous need --nnodes, the number of launchers");
  }
  return clues;
}

Slots slots_of_node(const Options& options, uint32_t nodes, const std::optional<Value>& requested) {
  if (options.slots_per_host) return *options.slots_per_host;
  if (options.rank_count) return {(*options.rank_count + nodes - 1) / nodes};
  if (!requested) return {};
  if (requested->text == "cpu") return {std::max(std::thread::hardware_concurrency(), 1U)};
  if (requested->text != "auto") return requested->slots(1);
  return {std::max(read_gpu_count(capture_output(gpu_count_request())), 1U)};
}

// The step's first node, and a port that follows from the step's name.
Value address_in_step(const std::string& step, PortRange ports, const Environment& environment) {
  constexpr const char* kNodes = "SLURM_STEP_NODELIST";
  const std::string list = variable(environment, kNodes).value_or("");
  const std::vector<std::string_view> items = list_items(list);
  if (ports.first == 0) ports = kSlurmPorts;
  const size_t port =
      ports.first + (std::hash<std::string>()(step) % (ports.last - ports.first + 1));
  return {kNodes, formatted("{}:{}", items.empty() ? "" : expand_ranges(items[0]).at(0), port)};
}

void choose_venue(Membership& member, Clues clues, const Options& options,
                  const Environment& environment) {
  const std::optional<Secret> secret = read_shared_secret(options.secret_file, environment);
  member.service = "nodes of " + clues.slurm_step;
  if (member.is_srun_task && !clues.address) {
    if (!secret) {
      member.venue = rendezvous::file_venue(member.service, environment);
      member.advice =
          formatted("Nodes that share no home directory need a secret. {}", kSecretAdvice);
      return;
    }
    clues.address = address_in_step(clues.slurm_step, options.ports, environment);
  }
  if (!clues.address) {
    throw UsageError(
        "{} nodes need --rendezvous HOST:PORT, for node 0's host and a free port there",
        member.count);
  }
  const auto address = rendezvous::parse_host_and_port(clues.address->text);
  if (!address) clues.address->reject("HOST:PORT");
  if (!secret) {
    throw UsageError("{} nodes need one secret, so that no stranger joins them. {}", member.count,
                     kSecretAdvice);
  }
  member.venue = rendezvous::named_venue(*address, *secret);
  member.advice = "It must run with the same secret, and its port must be open to this node";
}

}  // namespace

std::optional<Membership> find_membership(const Options& options, const Environment& environment) {
  const Clues clues = gather_clues(options, environment);
  if (!clues.count) return std::nullopt;
  Membership member{.count = clues.count->integer(1, kMaxHosts),
                    .is_srun_task = !clues.slurm_step.empty()};
  member.slots = slots_of_node(options, member.count, clues.slots);
  if (member.count == 1 && !options.node_rank) return member;
  if (!clues.rank) {
    throw UsageError("{} nodes need --node-rank, from 0 to {}, and a different one on each",
                     member.count, member.count - 1);
  }
  member.rank = clues.rank->integer(0, member.count - 1);
  if (member.count > 1 && options.mode == Mode::kRun) {
    choose_venue(member, clues, options, environment);
  }
  return member;
}

}  // namespace ringrun::launcher
