#pragma once

#include <ringrun/engine.h>

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/group.hpp"
#include "runtime/trace/meter.hpp"
#include "runtime/trace/recorder.hpp"

// The hooks through which the runtime records. While nothing listens, each is a load and a branch.
namespace ringrun::trace {

// One communicator's part in the timeline and in the traffic account.
class Track {
 public:
  Track(Recorder& recorder, Meter& meter, const runtime::Group& group)
      : recorder_(recorder), meter_(meter), group_(group), ledger_(meter.open(group)) {}
  ~Track() { meter_.close(group_.id); }
  Track(const Track&) = delete;
  Track& operator=(const Track&) = delete;

  Recorder& recorder() const { return recorder_; }
  Ledger& ledger() const { return ledger_; }
  const runtime::Group& group() const { return group_; }

  // For a blocking call of the plain API, such as "allreduce".
  SpanPtr open_call(std::string_view name) {
    return recorder_.is_active() ? open_recorded_call(name) : nullptr;
  }
  // Makes it directly. The span ends, unless the call throws what allows another try.
  template <class Call>
  void make_call(SpanPtr& span, const Call& call) {
    span ? make_recorded_call(span, std::cref(call)) : (call(), number(nullptr));
  }

  // Every member numbers the operations for which they have met, recorded or not, in one order.
  void number(Span* span) {
    if (span != nullptr) {
      span->record.id = next_id_;
      span->has_met = true;
    }
    ++next_id_;
  }
  uint64_t next_id() const { return next_id_; }

  // When this rank last stopped waiting for the others.
  Time last_met() const { return last_met_; }
  void set_last_met(Time time) { last_met_ = time; }

  // True once for each session. Needs the recorder's lock.
  bool is_new_in(uint64_t session) { return std::exchange(last_session_, session) != session; }

 private:
  SpanPtr open_recorded_call(std::string_view name);
  void make_recorded_call(SpanPtr& span, const std::function<void()>& call);

  Recorder& recorder_;
  Meter& meter_;
  const runtime::Group& group_;
  Ledger& ledger_;
  uint64_t next_id_ = 0;
  Time last_met_ = 0;
  uint64_t last_session_ = 0;
};

// While it lives, this thread works for some operations: a blocking call, or those whose tensors
// share a message. Afterwards they are back in the queue.
class Focus {
 public:
  explicit Focus(Span* call) {
    if (call != nullptr) begin_call(*call);
  }
  // Each of the transfers has a `span` and a `count` of elements.
  template <class Transfers>
  Focus(const Transfers& transfers, size_t element_size) {
    if (!ever_active.load(std::memory_order_relaxed)) return;
    for (const auto& each : transfers) add(each.span, each.count * element_size);
    if (!spans_.empty()) begin();
  }
  // For a round without a vote, whose first opening ends the wait of all its operations.
  struct Meeting {};
  template <class Operations>
  Focus(Meeting /*tag*/, const Operations& operations) : awaits_opening_(true), is_meeting_(true) {
    if (!ever_active.load(std::memory_order_relaxed)) return;
    for (const auto* each : operations) add(each->span.get(), 0);
    if (!spans_.empty()) begin();
  }
  ~Focus() {
    if (!spans_.empty()) end();
  }
  Focus(const Focus&) = delete;
  Focus& operator=(const Focus&) = delete;

  // The innermost that has operations, or null.
  static Focus* current() {
    return ever_active.load(std::memory_order_relaxed) ? innermost() : nullptr;
  }

  void enter(Stage stage) {
    if (!spans_.empty()) enter_all(stage);
  }
  // The transfer starts now or, if the ranks have yet to meet, with the end of the opening.
  void communicate() {
    if (!spans_.empty()) await_or_transfer();
  }

  // The input of a blocking call, in parts. Only the first to be given count.
  static void describe_call(Kind kind, ringrun_dtype dtype, runtime::Counts parts,
                            bool gpu = false) {
    if (Focus* focus = current()) focus->describe(kind, dtype, parts, gpu);
  }
  // `moved_data` if the opening has carried the data between hosts, mixed with the waiting.
  static void end_opening(bool agreed, bool moved_data) {
    if (Focus* focus = current()) focus->on_opening(agreed, moved_data);
  }

  // What a GPU will do for them, still without its times.
  collector::GpuBatch gpu_batch() const;
  const Span& first() const { return *spans_.front(); }

 private:
  static Focus* innermost();

  void add(Span* span, uint64_t bytes);
  void begin_call(Span& call);
  void begin();
  void end();
  void enter_all(Stage stage);
  void await_or_transfer();
  void describe(Kind kind, ringrun_dtype dtype, runtime::Counts parts, bool gpu);
  void on_opening(bool agreed, bool moved_data);
  void transfer();

  std::vector<Span*> spans_;
  uint64_t bytes_ = 0;
  bool awaits_opening_ = false;
  bool is_meeting_ = false;
  Focus* outer_ = nullptr;
};

static_assert(static_cast<int>(Kind::kBarrier) == RINGRUN_BARRIER,
              "Kind begins as the C enum does");

inline Kind kind_of(ringrun_collective collective, ringrun_op op) {
  const bool is_adasum = collective == RINGRUN_ALLREDUCE && op == RINGRUN_ADASUM;
  return is_adasum ? Kind::kAdasum : static_cast<Kind>(collective);
}

}  // namespace ringrun::trace
