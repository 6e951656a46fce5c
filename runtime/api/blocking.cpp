#include "runtime/api/boundary.hpp"

#include <algorithm>
#include <string>

#include "common/interrupt.hpp"
#include "rendezvous/meeting/meeting.hpp"
#include "runtime/engine/process_set.hpp"
#include "runtime/errors.hpp"
#include "runtime/failure.hpp"

namespace ringrun::runtime {
namespace {

thread_local std::string last_error;

void join_job(ringrun_comm** world) {
  if (world == nullptr) throw InvalidArgument("ringrun_init needs a place for the communicator");
  *world = nullptr;
  const Environment environment = current_environment();
  const engine::Settings settings = engine::read_settings(environment);
  std::optional<rendezvous::Ticket> ticket;
  {
    const Uninterruptible throughout;
    ticket = rendezvous::find_ticket(environment);
  }
  *world = enter_job(ticket, settings);
  if (*world == nullptr) throw Error("the job has no place for this worker any more");
}

void add_process_set(ringrun_comm& world, const int* ranks, size_t count, ringrun_comm** set) {
  if (set == nullptr) throw InvalidArgument("ringrun_add_process_set needs a place for the set");
  *set = nullptr;
  Communicator& peers = world.communicator;
  if (peers.group().id != 0) {
    throw InvalidArgument("add a process set to the communicator from ringrun_init, not to a set");
  }
  world.engine.call("add_process_set", nullptr, [&] {
    std::vector<uint32_t> members = engine::agree_on_members(peers, ranks, count);
    ++world.process_sets;
    if (std::binary_search(members.begin(), members.end(), peers.rank())) {
      *set = new ringrun_comm(world, std::move(members));
    }
  });
}

int position_of(const ringrun_comm* comm, uint32_t rendezvous::Position::* field) {
  return comm == nullptr ? -1 : static_cast<int>(comm->position.*field);
}

}  // namespace

ringrun_status report_current_exception() noexcept {
  const Failure failure = Failure::current();
  last_error = failure.what();
  return failure.status();
}

ringrun_comm& required(ringrun_comm* comm) {
  if (comm == nullptr) throw InvalidArgument("the communicator is null; get one from ringrun_init");
  return *comm;
}

Counts by_member(ringrun_comm* comm, const size_t* counts) {
  return {counts, counts == nullptr ? 0 : required(comm).communicator.size()};
}

int root_in(Communicator& peers, int root) {
  if (peers.group().id == 0) return root;
  const auto check = [&] { return Signature{.root = engine::root_among(peers.group().all, root)}; };
  return static_cast<int>(peers.validate(check).root);
}

}  // namespace ringrun::runtime

using ringrun::rendezvous::Position;
using ringrun::runtime::blocking;
using ringrun::runtime::by_member;
using ringrun::runtime::guarded;
using ringrun::runtime::position_of;
using ringrun::runtime::required;

ringrun_status ringrun_init(ringrun_comm** world) {
  return guarded([&] { ringrun::runtime::join_job(world); });
}

ringrun_status ringrun_finalize(ringrun_comm* comm) {
  const ringrun::Uninterruptible throughout;
  if (comm == nullptr || comm->communicator.job()->inherited_by_fork()) return RINGRUN_OK;
  const std::shared_future<void> farewell = comm->gpu->farewell();
  delete comm;
  return guarded([&] { farewell.get(); });
}

int ringrun_rank(const ringrun_comm* comm) {
  return comm == nullptr ? -1 : static_cast<int>(comm->communicator.rank());
}

int ringrun_size(const ringrun_comm* comm) {
  return comm == nullptr ? -1 : static_cast<int>(comm->communicator.size());
}

int ringrun_local_rank(const ringrun_comm* comm) {
  return position_of(comm, &Position::local_rank);
}

int ringrun_local_size(const ringrun_comm* comm) {
  return position_of(comm, &Position::local_size);
}

int ringrun_cross_rank(const ringrun_comm* comm) {
  return position_of(comm, &Position::cross_rank);
}

int ringrun_cross_size(const ringrun_comm* comm) {
  return position_of(comm, &Position::cross_size);
}

ringrun_status ringrun_add_process_set(ringrun_comm* world, const int* ranks, size_t count,
                                       ringrun_comm** set) {
  return guarded([&] { ringrun::runtime::add_process_set(required(world), ranks, count, set); });
}

ringrun_status ringrun_allreduce(ringrun_comm* comm, const void* in, void* out, size_t count,
                                 ringrun_dtype dtype, ringrun_op op) {
  return ringrun_allreduce_scaled(comm, in, out, count, dtype, op, 1, 1);
}

ringrun_status ringrun_allreduce_scaled(ringrun_comm* comm, const void* in, void* out, size_t count,
                                        ringrun_dtype dtype, ringrun_op op, double prescale,
                                        double postscale) {
  return blocking(comm, {in, out, count, dtype, op, {prescale, postscale}}, [&] {
    comm->communicator.allreduce(in, out, count, dtype, op, {prescale, postscale});
  });
}

ringrun_status ringrun_allgather(ringrun_comm* comm, const void* in, void* out,
                                 const size_t* counts, ringrun_dtype dtype) {
  return blocking(comm, "allgather",
                  [&] { comm->communicator.allgather(in, out, by_member(comm, counts), dtype); });
}

ringrun_status ringrun_reducescatter(ringrun_comm* comm, const void* in, void* out,
                                     const size_t* counts, ringrun_dtype dtype, ringrun_op op,
                                     double prescale, double postscale) {
  return blocking(comm, "reducescatter", [&] {
    comm->communicator.reducescatter(in, out, by_member(comm, counts), dtype, op,
                                     {prescale, postscale});
  });
}

ringrun_status ringrun_alltoall(ringrun_comm* comm, const void* in, const size_t* send_counts,
                                void* out, const size_t* receive_counts, ringrun_dtype dtype) {
  return blocking(comm, "alltoall", [&] {
    comm->communicator.alltoall(in, by_member(comm, send_counts), out,
                                by_member(comm, receive_counts), dtype);
  });
}

ringrun_status ringrun_broadcast(ringrun_comm* comm, void* buffer, size_t count,
                                 ringrun_dtype dtype, int root) {
  return blocking(comm, "broadcast", [&] {
    comm->communicator.broadcast(buffer, count, dtype,
                                 ringrun::runtime::root_in(comm->communicator, root));
  });
}

ringrun_status ringrun_barrier(ringrun_comm* comm) {
  static constexpr ringrun_request kBarrier{.collective = RINGRUN_BARRIER};
  return guarded([&] {
    required(comm).engine.call("barrier", &kBarrier, [&] { comm->communicator.barrier(); });
  });
}

ringrun_status ringrun_join(ringrun_comm* comm, int* last) {
  return guarded([&] {
    const uint32_t rank = required(comm).engine.join();
    if (last != nullptr) *last = static_cast<int>(rank);
  });
}

void ringrun_set_interrupt_check(int (*check)(void)) { ringrun::set_interrupt_check(check); }

const char* ringrun_last_error(void) { return ringrun::runtime::last_error.c_str(); }

const char* ringrun_version(void) { return RINGRUN_VERSION; }
