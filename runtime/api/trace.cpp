#include "runtime/api/boundary.hpp"

#include <ringrun/trace.h>

#include <algorithm>

#include "runtime/errors.hpp"

namespace {

using ringrun::runtime::guarded;
using ringrun::runtime::InvalidArgument;

ringrun::trace::Tracer& tracer_of(ringrun_comm* comm) {
  ringrun::runtime::Job& job = *ringrun::runtime::required(comm).communicator.job();
  if (job.inherited_by_fork()) {
    throw InvalidArgument("a forked child cannot use its parent's communicator");
  }
  return job.tracer();
}

}  // namespace

ringrun_status ringrun_start_timeline(ringrun_comm* comm, const char* path, int mark_cycles) {
  return guarded([&] {
    if (path == nullptr || *path == '\0') throw InvalidArgument("a timeline needs a file name");
    tracer_of(comm).start_timeline(path, mark_cycles != 0);
  });
}

ringrun_status ringrun_stop_timeline(ringrun_comm* comm) {
  return guarded([&] { tracer_of(comm).stop_timeline(); });
}

void ringrun_mark_step(ringrun_comm* comm) {
  if (comm == nullptr || comm->communicator.job()->inherited_by_fork()) return;
  guarded([&] { tracer_of(comm).recorder().mark_step(); });
}

ringrun_status ringrun_get_traffic(ringrun_comm* comm, ringrun_traffic* entries, size_t capacity,
                                   size_t* count) {
  return guarded([&] {
    if (count == nullptr || (entries == nullptr && capacity > 0)) {
      throw InvalidArgument("ringrun_get_traffic needs a place for the entries and their count");
    }
    const std::vector<ringrun::collector::Sent> sent = tracer_of(comm).meter().read().sent;
    *count = sent.size();
    for (size_t index = 0; index < std::min(capacity, sent.size()); ++index) {
      const auto& [to, via, payload, protocol] = sent[index];
      entries[index] = {static_cast<int>(to), static_cast<ringrun_transport>(via), payload,
                        protocol};
    }
  });
}

void ringrun_set_stack_provider(const char* (*provider)(void)) {
  ringrun::trace::set_stack_provider(provider);
}
