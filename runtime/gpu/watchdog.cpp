#include "runtime/gpu/watchdog.hpp"

#include <chrono>
#include <utility>

#include "common/net.hpp"
#include "common/thread.hpp"

namespace ringrun::gpu {
namespace {

constexpr std::chrono::milliseconds kInterval{10};
constexpr std::chrono::seconds kWaitForCulprit{1};
constexpr std::string_view kActivity = "a GPU collective";

}  // namespace

Watchdog::Watchdog(runtime::Communicator& peers, const Device& device, NcclCommunicator& nccl)
    : peers_(peers),
      job_(*peers.job()),
      device_(device),
      nccl_(nccl),
      thread_(background_thread([this] { run(); })) {}

void Watchdog::begin_work() {
  const std::lock_guard lock(mutex_);
  ++begun_;
  if (std::exchange(asleep_, false)) wake_.notify_one();
}

void Watchdog::end_work(CUstream stream) { finished_.set(begun_, stream); }

void Watchdog::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Watchdog::give_up(const std::string& cause) {
  runtime::Monitor& monitor = job_.monitor();
  if (peers_.size() == 1) return monitor.record_abort(cause);

  // A peer's death often shows first as a broken NCCL socket. The launcher knows whose it was.
  const Clock::time_point deadline = Clock::now() + kWaitForCulprit;
  while (!monitor.aborted()) {
    if (const auto peer = departed_peer()) return job_.abort(*peer, kActivity);
    if (Clock::now() > deadline) {
      monitor.record_abort(cause);
      return job_.abort(job_.rank(), formatted("{} ({})", kActivity, cause));
    }
    std::this_thread::sleep_for(kInterval);
  }
}

void Watchdog::run() {
  const Device::Current current(device_);
  for (;;) {
    {
      std::unique_lock lock(mutex_);
      asleep_ = is_idle();
      wake_.wait(lock, [&] { return stopping_ || !asleep_; });
      if (wake_.wait_for(lock, kInterval, [&] { return stopping_; })) return;
    }
    try {
      // In this order: a peer may rightly leave as soon as this rank's work has finished.
      const auto peer = departed_peer();
      if (is_idle()) continue;
      if (peer) job_.abort(*peer, kActivity);
      nccl_.ready();
    } catch (const std::exception& error) {
      give_up(error.what());
    }
    if (job_.monitor().aborted()) return nccl_.abort();
  }
}

// Only neighbours in the opening exchange hear of a departure. The abort then reaches everyone.
std::optional<uint32_t> Watchdog::departed_peer() const {
  for (const uint32_t rank : peers_.group().all.ranks) {
    if (job_.monitor().has_departed(rank)) return rank;
  }
  return std::nullopt;
}

}  // namespace ringrun::gpu
