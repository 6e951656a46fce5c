#include <ringrun/elastic.h>

#include "runtime/api.hpp"
#include "runtime/errors.hpp"

using ringrun::runtime::guarded;
using ringrun::runtime::InvalidArgument;
using ringrun::runtime::required;

ringrun_status ringrun_rejoin(ringrun_comm** world) {
  return guarded([&] {
    required(world == nullptr ? nullptr : *world);
    throw InvalidArgument("this job is not elastic; start it with ringrun --min-np");
  });
}

int ringrun_is_elastic(const ringrun_comm* /*comm*/) { return 0; }

int ringrun_resize_pending(const ringrun_comm* /*comm*/) { return 0; }

ringrun_status ringrun_committed(ringrun_comm* comm, uint64_t /*commit*/) {
  return guarded([&] { required(comm); });
}

ringrun_status ringrun_abandon(ringrun_comm* comm, const char* reason) {
  return guarded([&] {
    ringrun::runtime::Job& job = *required(comm).communicator.job();
    if (reason == nullptr) throw InvalidArgument("ringrun_abandon needs a reason");
    job.abort(job.rank(), reason);
  });
}
