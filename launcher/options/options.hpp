#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/environment.hpp"
#include "common/net.hpp"
#include "launcher/hosts/host.hpp"

namespace ringrun::launcher {

enum class Mode : uint8_t { kRun, kDryRun, kCheck, kCheckBuild, kHelp, kVersion };

// Who joins the ranks of a real Horovod: its Gloo code, mpirun, or by default PMI.
enum class Controller : uint8_t { kDefault, kGloo, kMpi };

// The command line, the configuration file and the environment, merged and validated.
struct Options {
  using Duration = std::chrono::milliseconds;

  Mode mode = Mode::kRun;
  bool json = false;
  bool verbose = false;
  // Empty only with --clear-cache, or in a mode other than kRun.
  std::vector<std::string> command;

  std::optional<uint32_t> rank_count;
  std::optional<std::string> hosts;
  std::optional<std::string> hostfile;
  std::optional<Slots> slots_per_host;
  bool share_gpu = false;

  // For one launcher on each node.
  std::optional<uint32_t> node_count;
  std::optional<uint32_t> node_rank;
  std::string rendezvous;
  std::string secret_file;

  Controller controller = Controller::kDefault;
  std::vector<std::string> mpi_arguments;
  bool serve_pmi = true;
  bool tf_config = false;

  uint16_t ssh_port = 0;
  std::string ssh_identity_file;
  std::vector<std::string> rsh;  // The words of --rsh.
  bool disable_cache = false;
  bool clear_cache = false;
  std::vector<std::string> network_interfaces;
  PortRange ports;

  // From -x, from leading NAME=VALUE words of the command, and from Horovod's tuning flags.
  Environment exports;
  std::vector<std::string> unsets;
  std::string directory;

  Duration start_timeout = std::chrono::seconds(30);
  Duration node_timeout = std::chrono::minutes(10);  // A pod may first have to pull its image.
  Duration heartbeat_timeout = std::chrono::seconds(60);
  Duration grace_period = std::chrono::seconds(30);
  std::optional<Duration> timeout;
  std::optional<Duration> idle_timeout;

  uint32_t max_restarts = 0;
  Duration restart_delay{100};
  std::set<int> fatal_statuses;

  struct Cooldown {
    Duration low;
    Duration high;
  };
  std::optional<uint32_t> min_ranks;
  std::optional<uint32_t> max_ranks;
  std::optional<std::string> discovery_script;
  Duration elastic_timeout = std::chrono::minutes(10);
  std::optional<uint32_t> reset_limit;
  std::optional<Cooldown> cooldown;  // Without it, a host that fails rests for good.

  bool prefix = true;
  bool timestamps = false;
  bool forward_stdin = false;
  std::optional<std::set<uint32_t>> output_ranks;
  std::string output_directory;
  std::string summary_file;
  bool traffic = false;

  // To print before the job starts: deprecated spellings, and flags that have no effect.
  std::vector<std::string> warnings;

  bool is_elastic() const { return min_ranks || discovery_script; }
  uint32_t fewest_ranks() const { return min_ranks.value_or(rank_count.value_or(1)); }
  uint32_t most_ranks() const { return max_ranks.value_or(kMaxRanks); }
};

inline constexpr std::string_view kElasticFlags = "--min-np and --host-discovery-script";

// `arguments` leaves out the program's name. Throws UsageError.
Options parse_options(const std::vector<std::string>& arguments, const Environment& environment);

std::string help_text();

}  // namespace ringrun::launcher
