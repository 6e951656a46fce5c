#include "runtime/gpu/pipeline.hpp"

#include "common/interrupt.hpp"
#include "runtime/gpu/bootstrap.hpp"
#include "runtime/gpu/collectives.hpp"

namespace ringrun::gpu {
namespace {

constexpr std::chrono::seconds kFinalizeTimeout{5};

}  // namespace

Pipeline::Pipeline(runtime::Communicator& peers, std::shared_ptr<Workspace> workspace)
    : peers_(peers),
      monitor_(peers.job()->monitor()),
      start_timeout_(start_timeout()),
      workspace_(std::move(workspace)),
      nccl_(monitor_, workspace_->stream(), {peers.track().ledger(), peers.group().all}),
      watchdog_(peers, *workspace_->device(), nccl_) {}

Pipeline::~Pipeline() {
  watchdog_.stop();
  try {
    if (connected_ && !monitor_.aborted()) nccl_.close(kFinalizeTimeout);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): aborting frees it as well.
  }
  nccl_.abort();
  // The stream may have yet to report to the watchdog.
  driver().cuStreamSynchronize(workspace_->stream());
}

template <class Steps>
void Pipeline::abort_on_error(Steps steps) {
  try {
    steps();
  } catch (const std::exception& error) {
    if (dynamic_cast<const Interrupted*>(&error) != nullptr) {
      peers_.job()->interrupt("a GPU collective");
    }
    watchdog_.give_up(error.what());
    watchdog_.stop();
    nccl_.abort();
    // The caller may reuse its buffers now, so the part that was queued must be over.
    driver().cuStreamSynchronize(workspace_->stream());
    monitor_.throw_if_aborted();
  }
}

void Pipeline::connect(const Turn& /*turn*/) {
  abort_on_error([&] {
    watchdog_.begin_work();
    if (!nccl_.join(share_unique_id(peers_), peers_.rank(), peers_.size(), start_timeout_)) {
      throw Error(
          "NCCL did not connect the ranks within {} s; check NCCL_SOCKET_IFNAME and the firewall "
          "with NCCL_DEBUG=INFO, or raise RINGRUN_NCCL_START_TIMEOUT",
          start_timeout_.count());
    }
    watchdog_.end_work(workspace_->stream());
  });
  connected_ = true;
}

std::shared_ptr<const Mark> Pipeline::run(const engine::Batch& batch,
                                          std::span<const Mark* const> inputs, const Turn& turn) {
  CUstream stream = workspace_->stream();
  std::shared_ptr<const Mark> end;
  abort_on_error([&] {
    watchdog_.begin_work();
    for (const Mark* input : inputs) input->hold_back(stream);
    auto lap = stopwatch_.start(stream);
    Collectives(*workspace_, nccl_, peers_.group().all, batch, turn.present()).run();
    stopwatch_.stop(std::move(lap), stream);
    end = std::make_shared<Mark>(workspace_->device(), stream);
    watchdog_.end_work(stream);
  });
  return end;
}

void Pipeline::drain() {
  abort_on_error([&] {
    workspace_->drain(monitor_);
    nccl_.ready();
  });
}

}  // namespace ringrun::gpu
