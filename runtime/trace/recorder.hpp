#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <span>
#include <string>

#include "collector/protocol.hpp"
#include "runtime/trace/span.hpp"
#include "runtime/trace/uplink.hpp"

namespace ringrun::trace {

// Set once any recorder of the process has been active. Until then, hooks look no further.
inline std::atomic<bool> ever_active = false;

// Keeps a process's open spans, and sends what has ended to the collector. Thread-safe.
class Recorder {
 public:
  using Describe = std::function<void(collector::Subject&)>;

  explicit Recorder(Uplink& uplink);

  bool is_active() const { return active_.load(std::memory_order_relaxed); }
  bool marks_cycles() const { return marks_cycles_.load(std::memory_order_relaxed); }
  bool is_recording() const { return session_.load(std::memory_order_relaxed) != 0; }

  // The subject comes with the track's fields filled in.
  SpanPtr open(Track& track, Stage first, const Describe& describe);
  void amend(Span& span, const Describe& describe);
  // Ends them now. They are with the kernel when this returns.
  void finish(std::span<SpanPtr> spans);
  void discard(Span& span);

  // Stands for a GPU batch, which is waited for like an operation, until `batch` is known.
  SpanPtr open_gpu_batch(const Span& operation);
  void finish(SpanPtr span, const collector::GpuBatch& batch);

  void mark_step();
  void mark_cycle();

  // Opens no more spans for the timeline, and gives those that are open a moment to end.
  void stop();
  // After stop(): records as it is told to, and confirms that.
  void follow(collector::Record order);
  // Tells the collector of open spans and of losses.
  void catch_up();

 private:
  using Lock = std::unique_lock<std::mutex>;

  Span& take_span(Track& track, Stage first);
  void give_back(Span& span);
  bool is_kept(const Span& span) const { return span.session != 0 && span.session == kept_; }
  void set_session(uint64_t session);
  void announce();
  template <class Event>
  void add(collector::Tag tag, const Event& event);
  void publish(bool may_drop = true);

  Uplink& uplink_;
  const bool has_profiler_;
  std::atomic<bool> active_ = false;
  std::atomic<bool> marks_cycles_ = false;
  std::atomic<uint64_t> steps_ = 0;
  // Each start begins a session. New spans belong to `session_`, and those of `kept_` are sent.
  std::atomic<uint64_t> session_ = 0;

  std::mutex mutex_;
  std::condition_variable span_ended_;
  uint64_t kept_ = 0;
  uint64_t sessions_ = 0;
  uint64_t serials_ = 0;
  std::list<Span> open_;  // Oldest first.
  std::list<Span> spare_;
  std::string events_;
  uint64_t event_count_ = 0;
  uint64_t dropped_ = 0;
};

}  // namespace ringrun::trace
