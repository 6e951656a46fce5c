#pragma once

#include "collector/events.hpp"
#include "common/error.hpp"

namespace ringrun::collector {

// Throws Error unless a rank's time is within 36 years of its boot, so that sums of a few fit.
inline Time checked_time(Time time) {
  constexpr Time kFarthest = Time{1} << 60;
  if (time < -kFarthest || time > kFarthest) throw Error("a rank has sent an impossible time");
  return time;
}

}  // namespace ringrun::collector
