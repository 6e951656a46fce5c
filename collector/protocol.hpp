#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "collector/events.hpp"

// Messages between a rank and the collector; see docs/protocol.md.
namespace ringrun::collector {

inline constexpr size_t kFrameLimit = 16 << 20;

// The collector opens with some of these, and repeats them while the rank records.
struct Ping {
  Time sent = 0;
};
struct Pong {
  Time ping_sent = 0;
  Time time = 0;
};

// Until this, the rank says nothing but Pong.
struct Ready {
  // The most bytes of Events that may be without Credit.
  uint32_t window = 0;
};

struct Hello {
  uint32_t rank = 0;
  uint32_t round = 0;
  std::string clock;  // Tells the clocks of one machine apart.
};

// Traffic.

enum class Via : uint8_t { kSharedMemory, kTcp, kNccl };
inline constexpr std::array<std::string_view, 3> kViaNames{"shm", "tcp", "nccl"};

struct Sent {
  uint32_t to = 0;
  Via via = Via::kSharedMemory;
  uint64_t payload = 0;
  uint64_t protocol = 0;

  bool operator==(const Sent&) const = default;
};

// Totals since ringrun_init.
struct Traffic {
  std::vector<Sent> sent;  // By peer, then by transport.
  // This rank's share of the least that the collectives on host memory could have sent.
  uint64_t least_between_hosts = 0;
  uint64_t least_within_hosts = 0;

  bool operator==(const Traffic&) const = default;
};

// Each of these four is answered by the Done with its request's number.

struct StartTimeline {
  uint32_t request = 0;
  std::string path;
  uint64_t size_limit = 0;
  bool mark_cycles = false;
};
struct StopTimeline {
  uint32_t request = 0;
};
// Asks for a hang report.
struct Stalled {
  uint32_t request = 0;
};
struct Goodbye {
  uint32_t request = 0;
};

struct Done {
  uint32_t request = 0;
  std::string error;
};

// The timeline.

inline constexpr const char* kTimelineVariable = "HOROVOD_TIMELINE";
// As HOROVOD_TIMELINE, it names no file.
inline constexpr std::string_view kDynamicTimeline = "DYNAMIC";

// Timelines are numbered from 1, and 0 stands for none.
struct Record {
  uint32_t timeline = 0;
  bool mark_cycles = false;
};
// Answers Record. The Events that follow are for this timeline.
struct Recording {
  uint32_t timeline = 0;
};
struct Events {
  std::string bytes;
};
struct Credit {
  uint64_t bytes = 0;
};

// The hang report.

struct Inquire {
  uint32_t inquiry = 0;
};

struct Wait {
  uint64_t key = 0;  // Equal on all ranks for the same operation.
  std::string label;
  std::chrono::milliseconds waited{};
};

struct SetState {
  uint32_t set = 0;
  std::vector<uint32_t> ranks;  // Empty for the whole job.
  bool joined = false;
  std::vector<Wait> oldest;    // Some of the pending operations, oldest first.
  std::vector<uint64_t> keys;  // Of all of them, sorted.
};

struct State {
  uint32_t inquiry = 0;
  std::vector<SetState> sets;
  std::string stacks;
};

using FromRank = std::variant<Pong, Hello, Traffic, StartTimeline, StopTimeline, Stalled, Goodbye,
                              Recording, Events, State>;
using ToRank = std::variant<Ping, Ready, Done, Record, Credit, Inquire>;

}  // namespace ringrun::collector
