#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "collector/checked_time.hpp"
#include "collector/protocol.hpp"

namespace ringrun::collector {

// What must be added to another clock's readings to give this process's.
//
// A round trip bounds it from both sides. The estimate moves only as far as such bounds force it,
// so it follows a clock that drifts, and a slow round trip cannot spoil it.
class ClockOffset {
 public:
  struct Bounds {
    Time least = INT64_MIN;
    Time most = INT64_MAX;

    void narrow(const Pong& pong, Time received) {
      least = std::max(least, checked_time(pong.ping_sent) - checked_time(pong.time));
      most = std::min(most, received - pong.time);
    }
  };

  void correct(const Bounds& bounds) {
    if (!value_) {
      const bool may_be_ours = bounds.least <= 0 && bounds.most >= 0;
      value_ = may_be_ours ? 0 : bounds.least + (bounds.most - bounds.least) / 2;
    }
    value_ = std::min(std::max(*value_, bounds.least), bounds.most);
  }

  Time value() const { return value_.value_or(0); }

 private:
  std::optional<Time> value_;
};

}  // namespace ringrun::collector
