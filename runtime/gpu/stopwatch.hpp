#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "runtime/gpu/device.hpp"
#include "runtime/trace/track.hpp"

namespace ringrun::gpu {

// Times batches on the GPU for the timeline, by a pair of events around each. A thread of its own,
// started on first use, reads them, so no caller waits for the GPU.
class Stopwatch {
 public:
  struct Lap {
    trace::SpanPtr span;
    collector::GpuBatch batch;
    std::optional<Mark> start;
    std::optional<Mark> end;
  };

  explicit Stopwatch(std::shared_ptr<const Device> device) : device_(std::move(device)) {}
  // Reports the batches that have finished, and drops the others.
  ~Stopwatch();

  // For the operations that this thread has in focus. Null if they are not recorded.
  std::unique_ptr<Lap> start(CUstream stream);
  void stop(std::unique_ptr<Lap> lap, CUstream stream);

 private:
  void run();
  void report_finished(CUstream own_stream);

  std::shared_ptr<const Device> device_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::unique_ptr<Lap>> laps_;
  bool stopping_ = false;
  bool has_failed_ = false;
  std::thread thread_;
};

}  // namespace ringrun::gpu
