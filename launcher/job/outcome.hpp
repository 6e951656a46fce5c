#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "launcher/protocol.hpp"

namespace ringrun::launcher {

// The one reason why a job did not succeed.
struct Cause {
  enum class Kind : uint8_t { kRank, kStart, kLostHost, kSignal, kTimeout, kOutput };

  Kind kind = Kind::kStart;
  int status = kLaunchFailureStatus;
  std::string message;  // Empty if the job should end without a word.
  std::optional<HostIndex> host;
  std::optional<uint32_t> rank;
  std::vector<std::string> evidence;  // What the rank or the login last printed.
};

inline constexpr std::string_view kFirewallAdvice =
    "The hosts must accept TCP connections from each other; if a firewall leaves only some ports "
    "open, name them with --port-range";

struct RankRecord {
  HostIndex host = 0;
  std::optional<Exited> exit;  // Nothing if its host was lost first.
};

// An attempt before a restart, or the time between two resets of an elastic job.
struct PastGeneration {
  std::optional<Cause> cause;  // Nothing if it ended without a failure.
  std::vector<RankRecord> ranks;
};

struct Outcome {
  std::optional<Cause> cause;
  std::vector<RankRecord> ranks;  // Empty if none was started.
  std::vector<PastGeneration> earlier;
  Duration run_time{};
  // What the network probe found, by host: the link for data, or why there is none.
  std::vector<Interface> links;
  std::map<HostIndex, std::string> probe_faults;

  int status() const { return cause ? cause->status : 0; }
  // The rank did not succeed, and is not itself the cause.
  bool is_consequence(uint32_t rank) const;
};

// "rank 2 on node1 exited with status 7".
std::string describe(const Exited& exit, const std::string& host);

// The launcher's last words, ending with the root cause.
std::string final_report(const Outcome& outcome);

}  // namespace ringrun::launcher
