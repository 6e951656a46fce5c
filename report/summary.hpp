#pragma once

#include <array>
#include <cstdint>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "report/statistics/distribution.hpp"
#include "report/statistics/steps.hpp"

// All that a report says of a trace. Times are in microseconds. Names are as the trace has them,
// and must go through report/printable.hpp on their way out.
namespace ringrun::report {

// The first five are the parts of an operation.
enum class Kind : uint8_t { kWait, kQueue, kCopy, kTransfer, kOther, kGpu, kOperation };
inline constexpr std::array<std::string_view, 7> kKindNames{"wait",  "queue", "copy", "transfer",
                                                            "other", "gpu",   "op"};

struct Parts {
  std::array<double, 5> times{};

  double& operator[](Kind kind) { return times[static_cast<size_t>(kind)]; }
  double operator[](Kind kind) const { return times[static_cast<size_t>(kind)]; }
  void operator+=(const Parts& other) {
    for (size_t k = 0; k < times.size(); ++k) times[k] += other.times[k];
  }
  double total() const { return std::accumulate(times.begin(), times.end(), 0.0); }
};

// The operations of one tensor, or of one rank.
struct Account {
  Distribution times;
  Parts parts;
  double bytes = 0;

  void add(const Parts& operation, double size) {
    times.add(operation.total());
    parts += operation;
    bytes += size;
  }
};

struct Tensor {
  std::string name;  // Empty for all the unnamed operations of a collective.
  std::string collective;
  Account account;
};

// A rank that a restart moves to another host has two of these.
struct Rank {
  uint64_t number = 0;
  std::string host;
  Account account;
  double gpu_time = 0;
  uint64_t times_last = 0;
  double cost = 0;  // By how much it held up the others.
};

// All spans of one name.
struct Phase {
  std::string name;
  Kind kind = Kind::kOther;
  Distribution times;
};

// The messages of one phase whose sizes lie between the same powers of two.
struct Messages {
  std::string phase;
  double count = 0;
  double bytes = 0;
  double time = 0;

  double mean_size() const { return bytes / count; }
  double bytes_per_second() const { return bytes / time * 1e6; }
};

struct Link {
  std::string from;
  std::string to;
  std::string via;
  double payload = 0;
  double protocol = 0;

  bool computed() const { return via == "nccl"; }
};

// The rank whose lateness cost the most.
struct Straggler {
  size_t index = 0;  // In Summary::ranks.
  bool stands_out = false;
};

// A host that stands out, though none of its ranks does.
struct SlowHost {
  std::string name;
  double cost = 0;
};

enum class Writer : uint8_t { kRingrun, kHorovod };

struct Summary {
  Writer writer = Writer::kRingrun;
  bool complete = false;  // Its writer closed it.
  double start = 0;
  double duration = 0;
  Parts parts;
  uint64_t operations = 0;  // Each rank's part in one counts.

  std::vector<Tensor> tensors;  // By total time, downwards; so are the phases.
  std::vector<Phase> phases;
  std::vector<Rank> ranks;         // By number.
  std::vector<std::string> hosts;  // In the order of their ranks.
  std::vector<Messages> messages;  // By phase and size.
  std::vector<Link> links;         // By bytes, downwards.

  Steps steps;
  std::string step_tensor;  // Whose submissions stand in for step marks, if there were none.

  uint64_t meetings = 0;          // The operations for which every rank's arrival is known.
  uint64_t unknown_meetings = 0;  // The others.
  double cost = 0;                // Of all ranks' lateness.
  std::optional<Straggler> straggler;
  std::optional<SlowHost> slow_host;

  std::vector<std::string> notes;  // Printable sentences on what the figures leave out.

  bool knows_most_arrivals() const { return meetings >= unknown_meetings; }
};

// Reads a timeline of ringrun's or Horovod's in one pass. Throws Error, naming the file.
Summary summarize(const std::string& path);

}  // namespace ringrun::report
