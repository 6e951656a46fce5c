#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "report/statistics/lateness.hpp"

namespace ringrun::report {

// Brings together the ranks' records of each operation, which lie apart in a ringrun timeline, and
// hands the operations to `Lateness` in each communicator's order.
class Meetings {
 public:
  struct Record {
    uint64_t set;
    uint64_t id;
    size_t rank;
    std::optional<size_t> tensor;
    double start;
    double end;
  };

  explicit Meetings(Lateness& lateness) : lateness_(lateness) {}

  void declare(uint64_t set, size_t members);
  void add(const Record& record);
  // Returns how many operations lacked a member's record.
  uint64_t finish();

 private:
  struct Communicator {
    size_t members = 0;
    std::map<uint64_t, Meeting> open;
    Lateness::Burst burst;
  };

  // Settles all but the newest `kept` operations, and any that are then oldest and whole.
  void settle(Communicator& communicator, size_t kept);

  Lateness& lateness_;
  std::map<uint64_t, Communicator> communicators_;
  size_t held_bytes_ = 0;
  uint64_t incomplete_ = 0;
};

}  // namespace ringrun::report
