#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>

#include "collector/events.hpp"

namespace ringrun::collector {

// Gives each operation of a rank a row in which it overlaps no other, since trace viewers drop
// spans that overlap without nesting. Operations must come in the order of their ends.
class Rows {
 public:
  struct Spot {
    uint32_t tid;
    // How much later the operation must be shown. A correction of the clock can make it seem to
    // start before the last of its name has ended.
    int64_t delay;
    std::string new_title;  // Empty unless the row is new.
  };

  Spot place(const Subject& subject, int64_t start, int64_t end);
  // Later operations get new rows.
  void forget();

 private:
  static constexpr uint32_t kFirstTid = 10;

  struct Row {
    uint32_t tid;
    int64_t end;
  };

  Spot place_in_shared_row(int64_t start, int64_t end);

  uint32_t next_tid_ = kFirstTid;
  size_t named_count_ = 0;
  std::map<uint32_t, std::unordered_map<std::string, Row>> named_;  // By process set.
  std::multimap<int64_t, uint32_t> shared_by_end_;
};

}  // namespace ringrun::collector
