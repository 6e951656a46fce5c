#pragma once

#include <chrono>
#include <memory>
#include <span>

#include "runtime/communicator.hpp"
#include "runtime/engine/executor.hpp"
#include "runtime/gpu/nccl_communicator.hpp"
#include "runtime/gpu/stopwatch.hpp"
#include "runtime/gpu/turn.hpp"
#include "runtime/gpu/watchdog.hpp"
#include "runtime/gpu/workspace.hpp"

namespace ringrun::gpu {

// A communicator's NCCL, kept under watch. Its device must be current for every call, construction
// and destruction included.
class Pipeline {
 public:
  // Involves no other rank, and its Error harms nothing.
  Pipeline(runtime::Communicator& peers, std::shared_ptr<Workspace> workspace);
  ~Pipeline();

  const std::shared_ptr<Workspace>& workspace() const { return workspace_; }

  // If one of these fails, it aborts the job and throws rendezvous::Aborted.
  void connect(const Turn& turn);
  // Queues the batch behind its inputs, and returns its end.
  std::shared_ptr<const Mark> run(const engine::Batch& batch, std::span<const Mark* const> inputs,
                                  const Turn& turn);
  // Waits until this rank's work has finished without an error.
  void drain();

 private:
  template <class Steps>
  void abort_on_error(Steps steps);

  runtime::Communicator& peers_;
  runtime::Monitor& monitor_;
  std::chrono::seconds start_timeout_;
  std::shared_ptr<Workspace> workspace_;
  NcclCommunicator nccl_;
  bool connected_ = false;
  Watchdog watchdog_;
  Stopwatch stopwatch_{workspace_->device()};
};

}  // namespace ringrun::gpu
