#pragma once

#include <chrono>
#include <csignal>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "common/auth.hpp"
#include "common/environment.hpp"
#include "common/interfaces.hpp"
#include "launcher/process/termination.hpp"
#include "rendezvous/store.hpp"

// Messages between the launcher and an agent; see docs/protocol.md.
namespace ringrun::launcher {

using Duration = std::chrono::milliseconds;
using HostIndex = uint32_t;

// Opens the lines that come before the first frame. Whatever else arrives is a shell's noise.
inline constexpr std::string_view kMarker = "@@ringrun ";

inline constexpr size_t kToAgentFrameLimit = 64 << 20;
inline constexpr size_t kFromAgentFrameLimit = 1 << 20;

// Start-up: Setup and Survey, then Probe and Routes unless the job is all local, then Start.
//
// In an elastic job, any number of Probes and Starts follow. There the agent's messages name a
// worker by the number in its Assignment, and the launcher knows which rank that is now.

struct Setup {
  Secret secret;
  HostIndex host = 0;
  std::string program;  // A path, or a name to look up on the workers' PATH.
  std::vector<std::string> arguments;
  std::string directory;
  Environment forwarded;  // Laid over the agent's own environment.
  std::vector<std::string> unsets;
  Environment exports;  // The user's explicit settings.
  std::vector<std::string> interfaces;
  PortRange ports;
  Duration heartbeat_timeout{};
  Duration grace_period{};
  uint32_t output_window = 0;
  bool has_peers = false;
  bool count_gpus = false;
  bool reserve_master_port = false;
  bool stays = false;  // When its workers are gone, until Stop or Release.
  bool is_elastic = false;
  // Ports to keep for the workers' own servers; if it counts GPUs, at most one for each.
  uint32_t worker_ports = 0;
  // Slurm signals every process of a step itself, so the agent must not repeat its signals.
  bool scheduler_signals_workers = false;
};

struct Survey {
  std::string machine;
  std::vector<Interface> interfaces;
  uint16_t probe_port = 0;
  uint16_t master_port = 0;
  uint32_t gpus = 0;
  std::vector<uint16_t> worker_ports;
};

struct Target {
  std::string service;
  std::vector<std::string> addresses;
  uint16_t port = 0;
  // The addresses that answered last time. Once these have, the others get only a moment more.
  std::vector<std::string> expected;
};

struct Probe {
  Target launcher;
  Target peer;
};

struct Attempt {
  std::string address;
  std::string failure;  // Empty if the target proved itself there.
};

struct Routes {
  std::vector<Attempt> to_launcher;
  std::vector<Attempt> to_peer;
  Endpoint rendezvous;  // The launcher's server, or else the agent's tunnel to it.
  bool tunnelled = false;
};

struct Assignment {
  uint32_t rank = 0;
  Environment identity;  // Nothing overrides these.
};

struct PmiJob {
  std::string name;
  uint32_t size = 0;
  std::string process_mapping;
};

struct Start {
  std::vector<Assignment> workers;
  Environment shared;     // Overrides inherited values, but not exports.
  std::string interface;  // For NCCL and Gloo, unless the user has chosen.
  bool pipe_stdin = false;
  Environment defaults;      // For the variables that nothing else sets.
  Environment cpu_defaults;  // Likewise, on a host without accelerators.
  std::optional<PmiJob> pmi;
  bool serve_gloo = false;
  std::vector<Endpoint> tf_workers;  // By rank, with --tf-config.
};

// While the job runs.

struct Heartbeat {};

enum class StreamName : uint8_t { kStdout, kStderr };

struct Output {
  uint32_t rank = 0;
  StreamName stream = StreamName::kStdout;
  std::string bytes;

  // What it takes from the agent's window: the bytes, and the launcher's cost of queueing them.
  size_t cost() const { return bytes.size() + 128; }
};

// Returns the cost of output that has been written.
struct OutputCredit {
  uint32_t cost = 0;
};

// One piece of rank 0's stdin; empty at its end. The next follows InputTaken.
struct Input {
  std::string bytes;
};
struct InputTaken {};

// Bytes of one worker's connection to the rendezvous server; empty at its end.
struct TunnelData {
  uint32_t connection = 0;
  std::string bytes;
};

struct Forward {
  int signal = 0;
};

// Ctrl-Z and its end: stops or continues the workers and the agent's deadlines.
struct Pause {
  bool paused = false;
};

// Sends the signal now, and SIGKILL after the grace period.
struct Stop {
  int signal = 0;
  bool from_outside = false;
};

// Like Stop, but when no process is left the agent answers with a new Survey.
struct Renew {};
// No more workers will be started.
struct Release {};

// Signals one worker's process group.
struct EndWorker {
  uint32_t rank = 0;
  int signal = 0;
};

// Asks for all output so far, which Drained follows.
struct Drain {};
struct Drained {};

// Schedulers use these to warn of a job's end. They do not end it.
inline bool is_warning(int signal) { return signal == SIGUSR1 || signal == SIGUSR2; }

struct Signalled {
  int signal = 0;
};

struct Exited {
  uint32_t rank = 0;
  Termination termination;
  Duration run_time{};
  uint64_t peak_memory = 0;
  bool out_of_memory = false;
  std::vector<std::string> last_errors;  // Only if it failed.
  bool skipped_mpi_finalize = false;
};

// The adapters' use of the job's store.
using rendezvous::Fence;
using rendezvous::Fenced;
using rendezvous::StoreReply;
using rendezvous::StoreRequest;

// A rank ends the job through an adapter. `deed` completes "rank 3 on node1 ...".
struct Aborted {
  uint32_t rank = 0;
  int status = 0;
  std::string deed;
};

struct TimeQuery {};
struct TimeReport {
  Duration unix_time{};
};

// For a hang report: what the kernel says of each running rank's processes.
struct ProcessQuery {};
struct ProcessReport {
  std::map<uint32_t, std::string> by_rank;
};

struct Notice {
  std::string text;
};

// The host cannot do its part.
struct Problem {
  int status = 0;
  std::string message;
};

// No process of the job is left on the host, and all output has been sent.
struct Finished {};

// For the launcher of another node, which ends with this status and message.
struct Conclusion {
  int status = 0;
  std::string message;
};

using ToAgent = std::variant<Setup, Probe, Start, Heartbeat, OutputCredit, Input, TunnelData,
                             Forward, Pause, Stop, TimeQuery, StoreReply, Fenced, Conclusion,
                             ProcessQuery, Renew, Release, EndWorker, Drain>;
using FromAgent = std::variant<Survey, Routes, Heartbeat, Output, InputTaken, TunnelData, Signalled,
                               Exited, Problem, Finished, TimeReport, Notice, StoreRequest, Fence,
                               Aborted, ProcessReport, Drained>;

inline Duration unix_time() {
  return std::chrono::duration_cast<Duration>(std::chrono::system_clock::now().time_since_epoch());
}

inline std::string probe_service(HostIndex host) { return "agent " + std::to_string(host); }

// Counts a peer's silence in this side's own beats rather than on a clock, so the time for which
// this side was itself frozen is never held against the peer.
class Pulse {
 public:
  static Duration interval(Duration timeout) { return std::max(timeout / kBeats, Duration(1)); }

  void hear() { silent_beats_ = 0; }
  // Returns false once the peer has been silent for the whole timeout.
  bool beat() { return ++silent_beats_ <= kBeats; }

 private:
  static constexpr int kBeats = 6;
  int silent_beats_ = 0;
};

}  // namespace ringrun::launcher
