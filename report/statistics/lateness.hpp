#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <unordered_set>
#include <vector>

#include "report/summary.hpp"

namespace ringrun::report {

// How the ranks arrived at one operation.
struct Meeting {
  void arrive(size_t rank, double time);

  std::vector<double> arrivals;
  double latest = -std::numeric_limits<double>::infinity();
  size_t last_rank = 0;                                  // In Summary::ranks.
  double end = std::numeric_limits<double>::infinity();  // On the rank that was done first.
  std::optional<size_t> tensor;                          // If the operation has a name.
};

// Charges the time that ranks lose to the one that they wait for.
//
// An operation's *delay* is how long after the median rank the last one arrived. A rank that is
// 10 ms behind is that late for each of a step's hundred gradients, but costs the others 10 ms, not
// a second. So operations form *bursts*, and only a burst's longest delay counts.
class Lateness {
 public:
  // One communicator's current burst.
  struct Burst {
    double end = -std::numeric_limits<double>::infinity();
    double latest_delay = 0;
    double longest_delay = 0;
    double end_of_longest = end;
    size_t culprit = 0;
    bool blocking = false;  // It began as soon as the one before had ended.
    std::unordered_set<size_t> tensors;
  };

  explicit Lateness(Summary& summary) : summary_(summary) {}

  // Takes a communicator's operations in its order.
  void add(Meeting& meeting, Burst& burst);
  void close(Burst& burst);

 private:
  // Closes the burst, unless the operation belongs to it.
  void choose_burst(const Meeting& meeting, Burst& burst);

  Summary& summary_;
  std::unordered_set<size_t> known_tensors_;
};

// Fills in the straggler and the slow host, from the ranks' costs.
void name_straggler(Summary& summary);

}  // namespace ringrun::report
