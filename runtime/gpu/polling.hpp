#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

#include "common/interrupt.hpp"

namespace ringrun::gpu {

// Neither NCCL nor a wait that must be abortable has anything to sleep on. This spins at first,
// then naps for a small share of the time waited so far. Returns false if `patience` runs out.
template <class Condition>
bool poll_until(Condition condition, Clock::duration patience = Clock::duration::max()) {
  using namespace std::chrono_literals;
  const Clock::time_point start = Clock::now();
  while (!condition()) {
    const Clock::duration waited = Clock::now() - start;
    if (waited > patience) return false;
    if (waited < 1ms) {
      std::this_thread::yield();
    } else {
      check_interrupt();
      std::this_thread::sleep_for(std::min<Clock::duration>(waited / 32, 1ms));
    }
  }
  return true;
}

}  // namespace ringrun::gpu
