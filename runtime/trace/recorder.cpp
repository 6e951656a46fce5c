#include "runtime/trace/recorder.hpp"

#include <algorithm>

#include "common/wire.hpp"
#include "runtime/trace/nvtx.hpp"
#include "runtime/trace/track.hpp"

namespace ringrun::trace {
namespace {

using collector::now;
using collector::Tag;

constexpr auto kTimeToEnd = std::chrono::milliseconds(200);
constexpr size_t kLargestMessage = 64 << 10;
// An event must fit a page of the file, even if every byte needs an escape.
constexpr size_t kLongestText = 256;

void shorten(std::string& text) { text.resize(std::min(text.size(), kLongestText)); }

std::string title_of(const collector::Subject& subject) {
  const std::string kind(collector::name_of(subject.kind));
  return subject.name.empty() ? kind : kind + " " + subject.name;
}

}  // namespace

void Discard::operator()(Span* span) const { span->track->recorder().discard(*span); }

Recorder::Recorder(Uplink& uplink) : uplink_(uplink), has_profiler_(nvtx::is_wanted()) {
  set_session(0);
}

SpanPtr Recorder::open(Track& track, Stage first, const Describe& describe) {
  const Lock lock(mutex_);
  Span& span = take_span(track, first);
  describe(span.record.subject);
  shorten(span.record.subject.name);
  if (has_profiler_) span.nvtx_range = nvtx::start_range(title_of(span.record.subject));
  const runtime::Group& group = track.group();
  if (span.session != 0 && group.id != 0 && track.is_new_in(span.session)) {
    add(Tag::kMembers, collector::Members{group.id, group.all.ranks});
    publish(false);
  }
  return SpanPtr(&span);
}

void Recorder::amend(Span& span, const Describe& describe) {
  const Lock lock(mutex_);
  describe(span.record.subject);
}

void Recorder::finish(std::span<SpanPtr> spans) {
  const Time end = now();
  const Lock lock(mutex_);
  for (SpanPtr& each : spans) {
    Span& span = *each.release();
    span.record.end = end;
    shorten(span.record.error);
    if (is_kept(span)) add(Tag::kOperation, span.record);
    give_back(span);
  }
  publish();
}

void Recorder::discard(Span& span) {
  const Lock lock(mutex_);
  give_back(span);
}

SpanPtr Recorder::open_gpu_batch(const Span& operation) {
  const Lock lock(mutex_);
  if (!is_kept(operation)) return nullptr;
  Span& span = take_span(*operation.track, Stage::kLaunch);
  span.session = operation.session;
  span.is_announced = true;  // It is no operation, and must not be shown as an unfinished one.
  return SpanPtr(&span);
}

void Recorder::finish(SpanPtr span, const collector::GpuBatch& batch) {
  const Lock lock(mutex_);
  if (is_kept(*span)) add(Tag::kGpuBatch, batch);
  give_back(*span.release());
  publish();
}

void Recorder::mark_step() {
  const uint64_t earlier = steps_.fetch_add(1, std::memory_order_relaxed);
  if (!is_recording()) return;
  const Lock lock(mutex_);
  if (kept_ != 0) add(Tag::kStepMark, collector::StepMark{earlier, now()});
  publish();
}

void Recorder::mark_cycle() {
  const Lock lock(mutex_);
  if (kept_ != 0) add(Tag::kCycle, collector::Cycle{now()});
  publish();
}

void Recorder::stop() {
  Lock lock(mutex_);
  set_session(0);
  marks_cycles_ = false;
  span_ended_.wait_for(lock, kTimeToEnd, [&] {
    return std::none_of(open_.begin(), open_.end(), [&](const Span& s) { return is_kept(s); });
  });
  announce();
  kept_ = 0;
}

void Recorder::follow(collector::Record order) {
  const Lock lock(mutex_);
  if (order.timeline != 0) kept_ = ++sessions_;
  set_session(kept_);
  marks_cycles_ = order.mark_cycles;
  uplink_.send(collector::Recording{order.timeline});
}

void Recorder::catch_up() {
  const Lock lock(mutex_);
  announce();
}

Span& Recorder::take_span(Track& track, Stage first) {
  if (spare_.empty()) spare_.emplace_back();
  open_.splice(open_.end(), spare_, spare_.begin());
  Span& span = open_.back();
  span.place = std::prev(open_.end());
  span.track = &track;
  span.start = now();
  span.session = session_;
  span.nvtx_range = 0;
  span.has_met = track.group().all.size() == 1;
  span.needs_tensor = span.is_announced = false;

  // Field by field, so that the strings and lists keep their memory.
  collector::Operation& record = span.record;
  record.serial = ++serials_;
  record.id.reset();
  record.phases.assign(1, {first, span.start});
  record.error.clear();
  collector::Subject& subject = record.subject;
  subject.name.clear();
  subject.dtype.clear();
  subject.shape.clear();
  subject.bytes = subject.tensors = 0;
  subject.gpu = false;
  subject.set = track.group().id;
  subject.across_hosts = track.group().spans_hosts();
  return span;
}

void Recorder::give_back(Span& span) {
  if (span.nvtx_range != 0) nvtx::end_range(span.nvtx_range);
  spare_.splice(spare_.begin(), open_, span.place);
  if (session_ == 0) span_ended_.notify_one();
}

void Recorder::set_session(uint64_t session) {
  session_ = session;
  active_ = session != 0 || has_profiler_;
  if (active_) ever_active = true;
}

void Recorder::announce() {
  if (kept_ == 0) return;
  if (dropped_ > 0) {
    add(Tag::kDropped, collector::Dropped{std::exchange(dropped_, 0), now()});
    publish(false);
  }
  for (Span& span : open_) {
    if (!is_kept(span) || std::exchange(span.is_announced, true)) continue;
    add(Tag::kPending, collector::Pending{span.record.serial, span.record.subject, span.start});
  }
  publish();
}

template <class Event>
void Recorder::add(Tag tag, const Event& event) {
  wire::Writer writer(events_);
  writer.put(tag);
  writer.put(event);
  if (tag != Tag::kPending) ++event_count_;
  if (events_.size() >= kLargestMessage && tag != Tag::kMembers) publish();
}

void Recorder::publish(bool may_drop) {
  if (events_.empty()) return;
  wire::Writer(events_).put(Tag::kNoMore);
  if (!uplink_.send_events(events_, may_drop)) dropped_ += event_count_;
  events_.clear();
  event_count_ = 0;
}

}  // namespace ringrun::trace
