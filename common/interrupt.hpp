#pragma once

#include <poll.h>

#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <span>

#include "common/net.hpp"

// Lets a program end the library's sleeps on its own threads, as ringrun_set_interrupt_check says.
namespace ringrun {

// No Error, so that nothing takes it for a failure to work around.
class Interrupted : public std::exception {
 public:
  const char* what() const noexcept override { return "it was interrupted"; }
};

void set_interrupt_check(int (*check)());

// While it lives, this thread is not checked: it holds a lock, say, or is the library's own.
class Uninterruptible {
 public:
  Uninterruptible();
  ~Uninterruptible();
  Uninterruptible(const Uninterruptible&) = delete;
  Uninterruptible& operator=(const Uninterruptible&) = delete;
};

// Call before a sleep, with no lock held. Runs the check if it is due, and may throw Interrupted.
// Returns when the sleep must end for the next check, which is kNoDeadline if there is none.
Clock::time_point check_interrupt();

// Call if a signal has ended a sleep. It makes the check due.
void note_signal();

// poll(), checked. Returns false if the deadline has passed.
bool poll_interruptibly(std::span<pollfd> watched, Clock::time_point deadline);

// condition_variable::wait(), checked. If it throws, the lock is not held.
template <class Condition>
void wait_interruptibly(std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
                        Condition condition) {
  while (!condition()) {
    lock.unlock();
    const Clock::time_point next_check = check_interrupt();
    lock.lock();
    // With glibc before 2.30, wait_until overflows on kNoDeadline, and spins with the lock held.
    if (next_check == kNoDeadline) return changed.wait(lock, condition);
    changed.wait_until(lock, next_check, condition);
  }
}

}  // namespace ringrun
