#pragma once

#include <ringrun/ringrun.h>

#include "runtime/communicator.hpp"
#include "runtime/engine/engine.hpp"
#include "runtime/gpu/backend.hpp"

// What the files that implement the C API share.

struct ringrun_comm {  // NOLINT(readability-identifier-naming): named by the C API.
  // The whole job.
  ringrun_comm(const std::optional<ringrun::rendezvous::Ticket>& ticket,
               const ringrun::engine::Settings& settings)
      : settings(settings),
        communicator(ticket),
        position(ticket && ticket->position ? *ticket->position : communicator.group().position),
        watchdog(std::make_shared<ringrun::engine::Watchdog>(communicator.job(), settings)) {}
  // Its latest process set.
  ringrun_comm(const ringrun_comm& world, std::vector<uint32_t> ranks)
      : settings(world.settings),
        communicator(world.communicator.job(), world.process_sets, std::move(ranks)),
        position(communicator.group().position),
        watchdog(world.watchdog) {}

  ringrun::engine::Settings settings;
  uint32_t process_sets = 0;  // How many have been added.
  ringrun::runtime::Communicator communicator;
  // As the program sees it. In an elastic job, local ranks need not follow the order of ranks.
  ringrun::rendezvous::Position position;
  std::shared_ptr<ringrun::engine::Watchdog> watchdog;
  std::unique_ptr<ringrun::gpu::Backend> gpu = ringrun::gpu::make_backend(communicator);
  ringrun::engine::Engine engine{communicator, *gpu, *watchdog, settings.fusion_threshold};
};

namespace ringrun::runtime {

// Records the exception being handled for ringrun_last_error(), and returns its status.
ringrun_status report_current_exception() noexcept;

template <class Body>
ringrun_status guarded(Body body) noexcept {
  try {
    body();
    return RINGRUN_OK;
  } catch (...) {
    return report_current_exception();
  }
}

// In an elastic job, waits for the next generation, and gives null if there is no place in it.
ringrun_comm* enter_job(std::optional<rendezvous::Ticket> ticket, const engine::Settings& settings);

// Throws InvalidArgument for null.
ringrun_comm& required(ringrun_comm* comm);

// Makes a blocking collective call, in step with the operations that are pending.
template <class Call>
ringrun_status blocking(ringrun_comm* comm, const char* name, const Call& call) noexcept {
  return guarded([&] { required(comm).engine.call(name, nullptr, call); });
}

// The same for an allreduce, whose arguments are spelled out for the ranks that have joined.
struct Allreduce {
  const void* in;
  void* out;
  size_t count;
  ringrun_dtype dtype;
  ringrun_op op;
  ringrun_factors factors{1, 1};
  ringrun_memory memory = RINGRUN_HOST;
  ringrun_stream stream = nullptr;
};

template <class Call>
ringrun_status blocking(ringrun_comm* comm, const Allreduce& given, const Call& call) noexcept {
  const ringrun_tensor tensor{given.in, given.out, given.dtype, 1, &given.count};
  const ringrun_request request{.tensors = &tensor,
                                .tensor_count = 1,
                                .op = given.op,
                                .factors = &given.factors,
                                .memory = given.memory,
                                .stream = given.stream};
  return guarded([&] { required(comm).engine.call("allreduce", &request, call); });
}

// Null gives no counts, which the call then refuses in its turn.
Counts by_member(ringrun_comm* comm, const size_t* counts);

// The member's index of a broadcast's root, which the API gives as a rank of the job. If it is no
// member, the call takes its turn and is refused.
int root_in(Communicator& peers, int root);

}  // namespace ringrun::runtime
