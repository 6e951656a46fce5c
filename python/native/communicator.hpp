#pragma once

#include <ringrun/ringrun.h>
#include <unistd.h>

#include <memory>
#include <vector>

#include "python/native/waiting.hpp"

namespace ringrun::python {

// A ringrun_comm that any thread may close while others are using it.
class Communicator {
 public:
  static std::shared_ptr<Communicator> join_job();

  explicit Communicator(ringrun_comm* comm) : comm_(comm) {}
  ~Communicator();
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;

  // Valid while the GIL is held, and inside wait_for(waiters(), ...). Raises once it is closed.
  ringrun_comm* get() const;
  Waiters& waiters() { return waiters_; }

  // Null for a rank that is no member.
  std::shared_ptr<Communicator> add_process_set(const std::vector<int>& ranks);
  void barrier();
  int join();
  void confirm_gpu_results();
  void start_timeline(const nb::bytes& path, bool mark_cycles);
  void stop_timeline();
  // Tuples of the fields of ringrun_traffic.
  nb::list traffic() const;
  void close();

  void abandon(const char* reason);
  // Closes this one. Null if the job has no place for this worker any more.
  std::shared_ptr<Communicator> rejoin();

 private:
  template <class Function, class... Arguments>
  void call(Function function, Arguments... arguments) {
    ringrun_comm* comm = get();
    wait_for(waiters_, [&] { return function(comm, arguments...); });
  }

  bool await_other_threads();
  ringrun_status finalize();

  ringrun_comm* comm_;
  Waiters waiters_;
  pid_t owner_ = getpid();
};

}  // namespace ringrun::python
