#include "common/interrupt.hpp"

#include <algorithm>
#include <atomic>
#include <climits>

#include "common/error.hpp"

namespace ringrun {
namespace {

// A signal may arrive on another thread, or just before a sleep.
constexpr std::chrono::milliseconds kInterval{100};

std::atomic<int (*)()> installed_check = nullptr;
thread_local unsigned exemptions = 0;
thread_local Clock::time_point due;

}  // namespace

void set_interrupt_check(int (*check)()) { installed_check = check; }

Uninterruptible::Uninterruptible() { ++exemptions; }

Uninterruptible::~Uninterruptible() { --exemptions; }

Clock::time_point check_interrupt() {
  const auto check = installed_check.load();
  if (check == nullptr || exemptions > 0) return kNoDeadline;
  if (Clock::now() >= due) {
    if (check() != 0) throw Interrupted();
    due = Clock::now() + kInterval;
  }
  return due;
}

void note_signal() { due = {}; }

bool poll_interruptibly(std::span<pollfd> watched, Clock::time_point deadline) {
  do {
    const Clock::time_point end = std::min(deadline, check_interrupt());
    const int64_t left = std::chrono::ceil<std::chrono::milliseconds>(end - Clock::now()).count();
    const int ready = ::poll(watched.data(), watched.size(),
                             static_cast<int>(std::clamp<int64_t>(left, 0, INT_MAX)));
    if (ready > 0) return true;
    if (ready < 0 && errno != EINTR) throw Error("cannot wait: {}", errno_text());
    if (ready < 0) note_signal();
  } while (Clock::now() < deadline);
  return false;
}

}  // namespace ringrun
