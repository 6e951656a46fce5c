#include <ringrun/elastic.h>

#include <atomic>

#include "common/interrupt.hpp"
#include "rendezvous/lobby.hpp"
#include "runtime/api/boundary.hpp"
#include "runtime/errors.hpp"

namespace ringrun::runtime {
namespace {

constexpr size_t kLongestReason = 4096;

// The state is in the process's memory, so its number outlives every communicator.
class HeldCommit {
 public:
  void set(uint64_t commit) {
    number_ = commit;
    is_set_ = true;
  }
  std::optional<uint64_t> get() const {
    return is_set_ ? std::optional(number_.load()) : std::nullopt;
  }

 private:
  std::atomic<uint64_t> number_ = 0;
  std::atomic<bool> is_set_ = false;
};

HeldCommit held_commit;

Job& own_job(ringrun_comm* comm) {
  Job& job = *required(comm).communicator.job();
  if (job.inherited_by_fork()) {
    throw InvalidArgument("a forked child cannot use its parent's communicator");
  }
  return job;
}

ringrun_comm* join(const std::optional<rendezvous::Ticket>& ticket,
                   const engine::Settings& settings) {
  const Uninterruptible throughout;
  auto joined = std::make_unique<ringrun_comm>(ticket, settings);
  joined->communicator.job()->tracer().start_configured_timeline();
  return joined.release();
}

void rejoin(ringrun_comm** world) {
  if (world == nullptr) throw InvalidArgument("ringrun_rejoin needs a pointer to the communicator");
  if (!own_job(*world).is_elastic()) {
    throw InvalidArgument("this job is not elastic; start it with ringrun --min-np");
  }
  if ((*world)->communicator.group().id != 0) {
    throw InvalidArgument("rejoin with the communicator from ringrun_init, not with a process set");
  }
  const engine::Settings settings = (*world)->settings;
  const rendezvous::Ticket ticket = own_job(*world).client().ticket();
  ringrun_finalize(std::exchange(*world, nullptr));
  *world = enter_job(ticket, settings);
}

}  // namespace

ringrun_comm* enter_job(std::optional<rendezvous::Ticket> ticket,
                        const engine::Settings& settings) {
  if (!ticket || !ticket->worker) return join(ticket, settings);
  for (;;) {
    try {
      ticket = rendezvous::await_admission(*ticket, held_commit.get());
    } catch (const Interrupted&) {
      throw rendezvous::Aborted("the wait for the job's next generation was interrupted");
    }
    if (!ticket) return nullptr;
    try {
      return join(ticket, settings);
    } catch (const rendezvous::Aborted&) {
      // The generation has failed already, and the program has no communicator to rejoin with.
      continue;
    }
  }
}

}  // namespace ringrun::runtime

using ringrun::runtime::guarded;
using ringrun::runtime::InvalidArgument;
using ringrun::runtime::Job;
using ringrun::runtime::own_job;

ringrun_status ringrun_rejoin(ringrun_comm** world) {
  return guarded([&] { ringrun::runtime::rejoin(world); });
}

int ringrun_is_elastic(const ringrun_comm* comm) {
  return comm != nullptr && comm->communicator.job()->is_elastic() ? 1 : 0;
}

int ringrun_resize_pending(const ringrun_comm* comm) {
  if (ringrun_is_elastic(comm) == 0) return 0;
  return comm->communicator.job()->client().resize_pending() ? 1 : 0;
}

ringrun_status ringrun_committed(ringrun_comm* comm, uint64_t commit) {
  return guarded([&] {
    Job& job = own_job(comm);
    if (!job.is_elastic()) return;
    ringrun::runtime::held_commit.set(commit);
    job.client().report_commit(commit);
  });
}

ringrun_status ringrun_abandon(ringrun_comm* comm, const char* reason) {
  return guarded([&] {
    Job& job = own_job(comm);
    if (reason == nullptr) throw InvalidArgument("ringrun_abandon needs a reason");
    job.abandon(std::string_view(reason).substr(0, ringrun::runtime::kLongestReason));
  });
}
