#pragma once

#include <poll.h>

#include <vector>

#include "common/fd.hpp"
#include "common/net.hpp"

namespace ringrun::runtime {

// A sleep on descriptors that another thread can end.
class Alarm {
 public:
  Alarm();

  // Ends the current sleep, or else the next one.
  void ring();

  // Fills in the `revents` of `watched`. Returns false if the deadline has passed.
  bool sleep(std::vector<pollfd>& watched, Clock::time_point deadline = kNoDeadline);

 private:
  Fd event_;
};

}  // namespace ringrun::runtime
