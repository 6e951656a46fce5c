#include "runtime/api/boundary.hpp"

#include <ringrun/cuda.h>

using ringrun::runtime::blocking;
using ringrun::runtime::by_member;
using ringrun::runtime::root_in;

ringrun_status ringrun_cuda_allreduce(ringrun_comm* comm, const void* in, void* out, size_t count,
                                      ringrun_dtype dtype, ringrun_op op, ringrun_stream stream) {
  return ringrun_cuda_allreduce_scaled(comm, in, out, count, dtype, op, 1, 1, stream);
}

ringrun_status ringrun_cuda_allreduce_scaled(ringrun_comm* comm, const void* in, void* out,
                                             size_t count, ringrun_dtype dtype, ringrun_op op,
                                             double prescale, double postscale,
                                             ringrun_stream stream) {
  return blocking(
      comm, {in, out, count, dtype, op, {prescale, postscale}, RINGRUN_CUDA, stream},
      [&] { comm->gpu->allreduce(in, out, count, dtype, op, {prescale, postscale}, stream); });
}

ringrun_status ringrun_cuda_allgather(ringrun_comm* comm, const void* in, void* out,
                                      const size_t* counts, ringrun_dtype dtype,
                                      ringrun_stream stream) {
  return blocking(comm, "allgather",
                  [&] { comm->gpu->allgather(in, out, by_member(comm, counts), dtype, stream); });
}

ringrun_status ringrun_cuda_reducescatter(ringrun_comm* comm, const void* in, void* out,
                                          const size_t* counts, ringrun_dtype dtype, ringrun_op op,
                                          double prescale, double postscale,
                                          ringrun_stream stream) {
  return blocking(comm, "reducescatter", [&] {
    comm->gpu->reducescatter(in, out, by_member(comm, counts), dtype, op, {prescale, postscale},
                             stream);
  });
}

ringrun_status ringrun_cuda_alltoall(ringrun_comm* comm, const void* in, const size_t* send_counts,
                                     void* out, const size_t* receive_counts, ringrun_dtype dtype,
                                     ringrun_stream stream) {
  return blocking(comm, "alltoall", [&] {
    comm->gpu->alltoall(in, by_member(comm, send_counts), out, by_member(comm, receive_counts),
                        dtype, stream);
  });
}

ringrun_status ringrun_cuda_broadcast(ringrun_comm* comm, void* buffer, size_t count,
                                      ringrun_dtype dtype, int root, ringrun_stream stream) {
  return blocking(comm, "broadcast", [&] {
    comm->gpu->broadcast(buffer, count, dtype, root_in(comm->communicator, root), stream);
  });
}

ringrun_status ringrun_cuda_synchronize(ringrun_comm* comm) {
  return blocking(comm, "GPU synchronize", [&] { comm->gpu->synchronize(); });
}

const char* ringrun_cuda_build(void) { return ringrun::gpu::build_description(); }
