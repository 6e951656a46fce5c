#include "runtime/gpu/nccl_communicator.hpp"

#include <algorithm>
#include <utility>

#include "common/error.hpp"
#include "runtime/gpu/polling.hpp"

namespace ringrun::gpu {

template <class Call>
bool NcclCommunicator::perform(const char* action, Call call, std::chrono::nanoseconds patience) {
  {
    const std::lock_guard lock(mutex_);
    action_ = action;
    check(call(), action);
  }
  const auto is_over = [&] {
    monitor_.throw_if_aborted();
    return ready();
  };
  if (!poll_until(is_over, patience)) return false;
  // Older releases tidy up after a call only in the next one, through the first caller's
  // thread-local variables. By then that thread may be gone, so any call is made now.
  const std::lock_guard lock(mutex_);
  int size = 0;
  check(nccl().ncclCommCount(live_handle(), &size), action);
  return true;
}

// Both ends know that a message is empty, and both leave it out.
template <class Call>
void NcclCommunicator::perform_together(const char* action, std::span<const Message> messages,
                                        Call call) {
  const auto has_data = [](const Message& message) { return message.bytes > 0; };
  if (std::ranges::none_of(messages, has_data)) return;
  perform(action, [&] {
    ncclComm_t handle = live_handle();
    check(nccl().ncclGroupStart(), action);
    ncclResult_t result = ncclSuccess;
    for (const Message& message : messages) {
      if (has_data(message) && !is_failure(result)) result = call(message, handle);
    }
    // Even after a failure, or the thread's next call would join this group.
    const ncclResult_t launched = nccl().ncclGroupEnd();
    return is_failure(result) ? result : launched;
  });
}

bool NcclCommunicator::join(const ncclUniqueId& id, uint32_t rank, uint32_t size,
                            std::chrono::seconds patience) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  const auto start = [&] {
    if (ended_) throw Error("NCCL was aborted before it started");
    return nccl().ncclCommInitRankConfig(&handle_, static_cast<int>(size), id,
                                         static_cast<int>(rank), &config);
  };
  return perform("start NCCL", start, patience);
}

void NcclCommunicator::allreduce(const void* in, void* out, size_t count, ncclDataType_t type,
                                 ncclRedOp_t op) {
  traffic_.allreduce(count, type);
  perform("allreduce with NCCL",
          [&] { return nccl().ncclAllReduce(in, out, count, type, op, live_handle(), stream_); });
}

void NcclCommunicator::reducescatter(const void* in, void* out, size_t count, ncclDataType_t type,
                                     ncclRedOp_t op) {
  traffic_.circulate(count, type);
  perform("reducescatter with NCCL", [&] {
    return nccl().ncclReduceScatter(in, out, count, type, op, live_handle(), stream_);
  });
}

void NcclCommunicator::allgather(const void* in, void* out, size_t bytes) {
  traffic_.circulate(bytes, ncclUint8);
  perform("allgather with NCCL",
          [&] { return nccl().ncclAllGather(in, out, bytes, ncclUint8, live_handle(), stream_); });
}

void NcclCommunicator::broadcast(std::span<const Message> messages) {
  for (const Message& each : messages) traffic_.broadcast(each.bytes, each.peer);
  perform_together("broadcast with NCCL", messages, [&](const Message& each, ncclComm_t handle) {
    return nccl().ncclBroadcast(each.in, each.out, each.bytes, ncclUint8,
                                static_cast<int>(each.peer), handle, stream_);
  });
}

void NcclCommunicator::exchange(std::span<const Message> messages) {
  for (const Message& each : messages)
    traffic_.send(each.in != nullptr ? each.bytes : 0, each.peer);
  perform_together("send with NCCL", messages, [&](const Message& each, ncclComm_t handle) {
    const auto peer = static_cast<int>(each.peer);
    return each.in != nullptr
               ? nccl().ncclSend(each.in, each.bytes, ncclUint8, peer, handle, stream_)
               : nccl().ncclRecv(each.out, each.bytes, ncclUint8, peer, handle, stream_);
  });
}

bool NcclCommunicator::ready() {
  const std::lock_guard lock(mutex_);
  if (handle_ == nullptr && !ended_) return false;
  ncclResult_t state = ncclInProgress;
  check(nccl().ncclCommGetAsyncError(live_handle(), &state), action_);
  check(state, action_);
  return state == ncclSuccess;
}

void NcclCommunicator::close(std::chrono::seconds patience) {
  const auto finalize = [&] { return nccl().ncclCommFinalize(live_handle()); };
  if (!perform("finalize NCCL", finalize, patience)) return;
  const std::lock_guard lock(mutex_);
  nccl().ncclCommDestroy(live_handle());
  handle_ = nullptr;
  ended_ = true;
}

void NcclCommunicator::abort() {
  std::unique_lock lock(mutex_);
  ncclComm_t doomed = std::exchange(handle_, nullptr);
  ended_ = true;
  // Aborting can take long, and the other thread should get its error meanwhile.
  lock.unlock();
  if (doomed != nullptr) nccl().ncclCommAbort(doomed);
}

ncclComm_t NcclCommunicator::live_handle() const {
  if (handle_ == nullptr) throw Error("the NCCL communicator was aborted");
  return handle_;
}

}  // namespace ringrun::gpu
