#pragma once

#include <limits>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "report/statistics/lateness.hpp"
#include "report/summary.hpp"

namespace ringrun::report {

// Builds a Summary from what the reader of either format finds, within the limits.
class Tally {
 public:
  Tally() = default;
  Tally(const Tally&) = delete;

  // Each returns an index in the summary's list, which it extends for a new name.
  size_t tensor(std::string_view name, std::string_view collective);
  size_t rank(uint64_t number, std::string_view host);
  size_t phase(std::string_view name, Kind kind);

  // Counts a name that a reader holds against the limit.
  void count_name(std::string_view name);
  // Widens the timeline to hold this stretch.
  void cover(double start, double duration);
  void add_span(size_t phase, double start, double duration);
  void add_operation(size_t tensor, const Parts& parts, double bytes);
  // `share` is less than 1 for a message that the trace shows more than once.
  void add_message(size_t phase, double bytes, double duration, double share = 1);

  Summary finish() &&;

  Summary summary;
  Lateness lateness{summary};
  StepFinder step_finder;

 private:
  void put_in_order();

  std::string key_;  // Saves an allocation in each look-up.
  std::unordered_map<std::string, size_t> tensors_;
  std::unordered_map<std::string, size_t> phases_;
  std::map<std::pair<uint64_t, std::string>, size_t> ranks_;
  std::map<std::pair<size_t, int>, Messages> messages_;  // By phase and power of two.
  size_t name_bytes_ = 0;
  double start_ = std::numeric_limits<double>::infinity();
  double end_ = -std::numeric_limits<double>::infinity();
};

}  // namespace ringrun::report
