#pragma once

#include <nanobind/nanobind.h>
#include <ringrun/ringrun.h>

#include <atomic>

namespace ringrun::python {

namespace nb = nanobind;

// Raises the Python exception for a failed call, or the one that a signal handler left.
void check(ringrun_status status);

// The threads that are inside the library for one communicator.
struct Waiters {
  int count = 0;  // Guarded by the GIL.
  std::atomic<bool> must_leave = false;
};

// Releases the GIL for a call that may sleep. Signal handlers run meanwhile, and if one raises,
// or `must_leave` is set, the call aborts the job and returns.
class Waiting {
 public:
  explicit Waiting(Waiters& waiters);
  ~Waiting();
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;

  static void install();
  // True only for a signal handler that runs during such a call.
  static bool includes_this_thread(const Waiters& waiters);

 private:
  Waiters& waiters_;
  PyThreadState* thread_;
};

template <class Call>
void wait_for(Waiters& waiters, const Call& call) {
  const ringrun_status status = [&] {
    const Waiting waiting(waiters);
    return call();
  }();
  check(status);
}

}  // namespace ringrun::python
