#pragma once

#include <cuda.h>

#include <chrono>
#include <cstdint>
#include <mutex>
#include <span>

#include "runtime/gpu/nccl.hpp"
#include "runtime/gpu/nccl_traffic.hpp"
#include "runtime/monitor.hpp"

namespace ringrun::gpu {

// A non-blocking NCCL communicator on the current device. One thread makes the calls; another may
// poll or abort at any time.
//
// A call of NCCL only starts a thread that will launch the kernel. So each collective here waits
// until its kernel is in the stream, and throws rendezvous::Aborted if the job ends first.
class NcclCommunicator {
 public:
  struct Message {
    const void* in;
    void* out;
    size_t bytes;
    uint32_t peer;
  };

  NcclCommunicator(const runtime::Monitor& monitor, CUstream stream, NcclTraffic traffic)
      : monitor_(monitor), stream_(stream), traffic_(traffic) {}
  ~NcclCommunicator() { abort(); }
  NcclCommunicator(const NcclCommunicator&) = delete;
  NcclCommunicator& operator=(const NcclCommunicator&) = delete;

  // Returns false if the time runs out.
  bool join(const ncclUniqueId& id, uint32_t rank, uint32_t size, std::chrono::seconds patience);

  void allreduce(const void* in, void* out, size_t count, ncclDataType_t type, ncclRedOp_t op);
  // In these two, the size is that of one rank's part.
  void reducescatter(const void* in, void* out, size_t count, ncclDataType_t type, ncclRedOp_t op);
  void allgather(const void* in, void* out, size_t bytes);
  // These take one launch for all their messages. The peer of a broadcast is its root. An exchange
  // sends the messages that have an `in`, and receives the others.
  void broadcast(std::span<const Message> messages);
  void exchange(std::span<const Message> messages);

  // Whether the latest call is over. Throws Error if anything has failed, now or in earlier work.
  bool ready();

  // Frees it in good order, if that works in time.
  void close(std::chrono::seconds patience);
  // Makes running kernels give up, and waits for them. Later calls throw Error.
  void abort();

 private:
  template <class Call>
  bool perform(const char* action, Call call,
               std::chrono::nanoseconds patience = std::chrono::nanoseconds::max());
  template <class Call>
  void perform_together(const char* action, std::span<const Message> messages, Call call);
  ncclComm_t live_handle() const;

  const runtime::Monitor& monitor_;
  CUstream stream_;
  NcclTraffic traffic_;
  std::mutex mutex_;
  ncclComm_t handle_ = nullptr;
  bool ended_ = false;
  const char* action_ = "";
};

}  // namespace ringrun::gpu
