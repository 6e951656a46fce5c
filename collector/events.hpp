#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/net.hpp"

// What a rank records for the timeline. docs/timeline.md says what becomes of it.
namespace ringrun::collector {

// Nanoseconds on the monotonic clock of the process that took the reading.
using Time = int64_t;

inline Time now() { return std::chrono::nanoseconds(Clock::now().time_since_epoch()).count(); }

// The first six are numbered like ringrun_collective.
enum class Kind : uint8_t {
  kAllreduce,
  kBroadcast,
  kAllgather,
  kReducescatter,
  kAlltoall,
  kBarrier,
  kAdasum,
  kJoin,
  kSynchronize,
};

inline constexpr std::array<std::string_view, 9> kKindNames{
    "ALLREDUCE", "BROADCAST", "ALLGATHER", "REDUCESCATTER", "ALLTOALL",
    "BARRIER",   "ADASUM",    "JOIN",      "SYNCHRONIZE"};

inline std::string_view name_of(Kind kind) { return kKindNames.at(static_cast<size_t>(kind)); }

enum class Stage : uint8_t { kWait, kQueue, kLaunch, kCopyIn, kCopyOut, kTransfer };

// It lasts until the next one starts.
struct Phase {
  Stage stage = Stage::kQueue;
  Time start = 0;
  // Of a transfer: the size of the message, and how many operations share it.
  uint64_t bytes = 0;
  uint32_t fused = 0;
};

// What an operation is, as opposed to how it went.
struct Subject {
  Kind kind = Kind::kSynchronize;
  std::string name;  // Empty if the caller gave none.
  uint64_t bytes = 0;
  uint32_t tensors = 0;
  // Of the first tensor.
  std::string dtype;
  std::vector<uint64_t> shape;
  bool gpu = false;
  uint32_t set = 0;
  bool across_hosts = false;
};

// An operation that has stayed for a while. It is sent in case its rank dies before it ends.
struct Pending {
  uint64_t serial = 0;
  Subject subject;
  Time start = 0;
};

struct Operation {
  uint64_t serial = 0;
  Subject subject;
  std::optional<uint64_t> id;
  std::vector<Phase> phases;  // At least one.
  Time end = 0;
  std::string error;
};

struct GpuBatch {
  Kind kind = Kind::kAllreduce;
  uint32_t set = 0;
  uint64_t id = 0;
  uint64_t bytes = 0;
  uint32_t fused = 0;
  Time start = 0;
  Time end = 0;
};

// Comes before the first operation of a process set.
struct Members {
  uint32_t set = 0;
  std::vector<uint32_t> ranks;
};

struct StepMark {
  uint64_t earlier_marks = 0;
  Time time = 0;
};

struct Cycle {
  Time time = 0;
};

struct Dropped {
  uint64_t events = 0;
  Time time = 0;
};

// A series of events is encoded as a tag before each, and kNoMore.
enum class Tag : uint8_t {
  kNoMore,
  kPending,
  kOperation,
  kGpuBatch,
  kMembers,
  kStepMark,
  kCycle,
  kDropped,
};

}  // namespace ringrun::collector
