#include "runtime/gpu/stopwatch.hpp"

#include <algorithm>
#include <vector>

#include "common/error.hpp"
#include "common/thread.hpp"
#include "runtime/gpu/polling.hpp"

namespace ringrun::gpu {
namespace {

constexpr auto kInterval = std::chrono::milliseconds(20);
// An idle stream passes an event at once, unless it shares a hardware queue with a busy one.
constexpr auto kTimeForAnchor = std::chrono::milliseconds(1);
constexpr auto kLastTimeForAnchor = std::chrono::milliseconds(200);

}  // namespace

Stopwatch::~Stopwatch() {
  if (!thread_.joinable()) return;
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

std::unique_ptr<Stopwatch::Lap> Stopwatch::start(CUstream stream) {
  const trace::Focus* focus = trace::Focus::current();
  if (focus == nullptr) return nullptr;
  trace::SpanPtr span = focus->first().track->recorder().open_gpu_batch(focus->first());
  if (!span) return nullptr;
  auto lap = std::make_unique<Lap>();
  lap->span = std::move(span);
  lap->batch = focus->gpu_batch();
  lap->start.emplace(device_, stream, Mark::Timing::kTimed);
  return lap;
}

void Stopwatch::stop(std::unique_ptr<Lap> lap, CUstream stream) {
  if (!lap) return;
  lap->end.emplace(device_, stream, Mark::Timing::kTimed);
  const std::scoped_lock lock(mutex_);
  if (has_failed_) return;
  laps_.push_back(std::move(lap));
  if (!thread_.joinable()) thread_ = background_thread([this] { run(); });
  if (laps_.size() == 1) changed_.notify_one();
}

void Stopwatch::run() try {
  const Device::Current current(*device_);
  const Stream own_stream = make_stream();
  for (bool is_last = false; !is_last;) {
    {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [&] { return stopping_ || !laps_.empty(); });
      is_last = changed_.wait_for(lock, kInterval, [&] { return stopping_; });
    }
    report_finished(own_stream.get());
  }
} catch (const Error&) {
  // The GPU has failed, which its collectives report.
  const std::scoped_lock lock(mutex_);
  has_failed_ = true;
  laps_.clear();
}

// Events only give times relative to each other. So one more is recorded, the anchor, and the
// host's clock is read as it passes.
void Stopwatch::report_finished(CUstream own_stream) {
  std::vector<Lap*> finished;
  std::unique_lock lock(mutex_);
  const auto patience = stopping_ ? kLastTimeForAnchor : kTimeForAnchor;
  finished.reserve(laps_.size());
  for (const auto& lap : laps_) finished.push_back(lap.get());
  lock.unlock();
  finished.erase(std::partition_point(finished.begin(), finished.end(),
                                      [](const Lap* lap) { return lap->end.value().is_reached(); }),
                 finished.end());
  if (finished.empty()) return;

  const Mark anchor(device_, own_stream, Mark::Timing::kTimed);
  if (!poll_until([&] { return anchor.is_reached(); }, patience)) return;
  const trace::Time anchored_at = collector::now();
  for (Lap* lap : finished) {
    const Mark& end = lap->end.value();
    lap->batch.end = anchored_at - anchor.since(end).count();
    lap->batch.start = lap->batch.end - end.since(lap->start.value()).count();
    trace::Recorder& recorder = lap->span->track->recorder();
    recorder.finish(std::move(lap->span), lap->batch);
  }
  // Destroying an event can block, and a launch must not wait behind that.
  std::vector<std::unique_ptr<Lap>> reported(finished.size());
  lock.lock();
  for (auto& lap : reported) {
    lap = std::move(laps_.front());
    laps_.pop_front();
  }
  lock.unlock();
}

}  // namespace ringrun::gpu
