#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdint>

#include "common/interrupt.hpp"

namespace ringrun::runtime {

// A futex in shared memory that costs no system call while nobody sleeps on it. A sleeper arms it,
// looks at its condition once more and sleeps; a waker changes the condition and rings.
class Bell {
 public:
  uint32_t arm() { return state_.fetch_or(kArmed) | kArmed; }

  // Returns at once if the bell has rung since arm() gave `armed`. May also return for no reason.
  void sleep(uint32_t armed) {
    const int64_t deadline = std::chrono::nanoseconds(check_interrupt().time_since_epoch()).count();
    const timespec end{.tv_sec = deadline / std::nano::den, .tv_nsec = deadline % std::nano::den};
    if (futex(FUTEX_WAIT_BITSET, armed, &end) < 0 && errno == EINTR) note_signal();
  }

  void ring() {
    uint32_t state = state_.load();
    // Adding one disarms it and counts the ring. Whoever wins the exchange wakes everyone.
    if ((state & kArmed) != 0 && state_.compare_exchange_strong(state, state + 1)) {
      futex(FUTEX_WAKE, INT_MAX);
    }
  }

 private:
  static constexpr uint32_t kArmed = 1;

  long futex(int operation, uint32_t value, const timespec* deadline = nullptr) {
    return syscall(SYS_futex, &state_, operation, value, deadline, nullptr, FUTEX_BITSET_MATCH_ANY);
  }

  std::atomic<uint32_t> state_;
};

}  // namespace ringrun::runtime
