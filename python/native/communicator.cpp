#include "python/native/communicator.hpp"

#include <ringrun/cuda.h>
#include <ringrun/elastic.h>
#include <ringrun/trace.h>

#include <chrono>
#include <thread>
#include <utility>

namespace ringrun::python {
namespace {

std::shared_ptr<Communicator> enter_job(ringrun_status (*enter)(ringrun_comm**),
                                        ringrun_comm* comm) {
  Waiters waiters;
  std::shared_ptr<Communicator> world;
  wait_for(waiters, [&] {
    const ringrun_status status = enter(&comm);
    if (comm != nullptr) world = std::make_shared<Communicator>(comm);
    return status;
  });
  return world;
}

}  // namespace

std::shared_ptr<Communicator> Communicator::join_job() { return enter_job(ringrun_init, nullptr); }

Communicator::~Communicator() {
  if (comm_ != nullptr) finalize();
}

ringrun_comm* Communicator::get() const {
  if (waiters_.must_leave) throw nb::value_error("ringrun has been shut down; call init() again");
  return comm_;
}

std::shared_ptr<Communicator> Communicator::add_process_set(const std::vector<int>& ranks) {
  ringrun_comm* set = nullptr;
  call(ringrun_add_process_set, ranks.data(), ranks.size(), &set);
  return set == nullptr ? nullptr : std::make_shared<Communicator>(set);
}

void Communicator::barrier() { call(ringrun_barrier); }

int Communicator::join() {
  int last = 0;
  call(ringrun_join, &last);
  return last;
}

void Communicator::confirm_gpu_results() { call(ringrun_cuda_synchronize); }

void Communicator::start_timeline(const nb::bytes& path, bool mark_cycles) {
  call(ringrun_start_timeline, path.c_str(), mark_cycles ? 1 : 0);
}

void Communicator::stop_timeline() { call(ringrun_stop_timeline); }

nb::list Communicator::traffic() const {
  std::vector<ringrun_traffic> entries(2 * static_cast<size_t>(ringrun_size(get())));
  size_t count = 0;
  check(ringrun_get_traffic(get(), entries.data(), entries.size(), &count));
  entries.resize(count);
  nb::list tuples;
  for (const auto& [peer, transport, payload, protocol] : entries) {
    tuples.append(nb::make_tuple(peer, static_cast<int>(transport), payload, protocol));
  }
  return tuples;
}

void Communicator::abandon(const char* reason) { call(ringrun_abandon, reason); }

std::shared_ptr<Communicator> Communicator::rejoin() {
  if (!await_other_threads()) throw nb::value_error("a signal handler cannot rejoin the job");
  return enter_job(ringrun_rejoin, std::exchange(comm_, nullptr));
}

void Communicator::close() {
  if (await_other_threads()) check(finalize());
}

bool Communicator::await_other_threads() {
  waiters_.must_leave = true;
  // A signal handler cannot outwait the call that it interrupts, and a forked child lacks the
  // threads that it would wait for. The destructor finishes for them.
  if (Waiting::includes_this_thread(waiters_) || getpid() != owner_) return false;
  while (waiters_.count > 0) {
    const nb::gil_scoped_release released;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

ringrun_status Communicator::finalize() {
  ringrun_comm* comm = std::exchange(comm_, nullptr);
  // The library's thread may need the GIL to finish allocating an output.
  const nb::gil_scoped_release released;
  return ringrun_finalize(comm);
}

}  // namespace ringrun::python
