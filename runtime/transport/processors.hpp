#pragma once

#include <sched.h>

#include <array>
#include <atomic>
#include <cstdint>

#include "runtime/bytes.hpp"

namespace ringrun::runtime {

// The processors that a host's members run on. It lies in their shared memory, and starts as zeros.
class alignas(2 * kCacheLine) Processors {
 public:
  // Each member adds those that it may use.
  void add_own();
  bool are_fewer_than(uint32_t members) const {
    return count_.load(std::memory_order_relaxed) < members;
  }

  // Called in waits that last. The kernel often wakes a member on its waker's processor, and as the
  // two then yield to each other it leaves them there, ten times slower, while others are idle. So
  // a member that finds more than a fair share of the `members` on its processor moves to one with
  // fewer, without staying bound to it.
  void spread_out(uint32_t members, int& last_processor);

 private:
  std::atomic<uint32_t> count_;
  std::array<std::atomic<bool>, CPU_SETSIZE> usable_;
  // How many members were last seen on each.
  std::array<std::atomic<uint32_t>, CPU_SETSIZE> tenants_;
};

}  // namespace ringrun::runtime
