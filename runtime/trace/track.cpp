#include "runtime/trace/track.hpp"

#include <algorithm>
#include <numeric>

#include "runtime/failure.hpp"
#include "runtime/reduce/types.hpp"

namespace ringrun::trace {
namespace {

thread_local Focus* innermost_focus = nullptr;

Kind kind_of_call(std::string_view call) {
  const auto& names = collector::kKindNames;
  const auto* found = std::find_if(names.begin(), names.end(), [&](std::string_view name) {
    return std::equal(name.begin(), name.end(), call.begin(), call.end(),
                      [](char upper, char lower) { return upper - 'A' == lower - 'a'; });
  });
  return found == names.end() ? Kind::kSynchronize : static_cast<Kind>(found - names.begin());
}

}  // namespace

SpanPtr Track::open_recorded_call(std::string_view name) {
  const Kind kind = kind_of_call(name);
  SpanPtr span = recorder_.open(*this, Stage::kQueue, [&](collector::Subject& subject) {
    subject.kind = kind;
    if (kind == Kind::kSynchronize) subject.name = name;
  });
  span->needs_tensor = kind < Kind::kBarrier;
  return span;
}

void Track::make_recorded_call(SpanPtr& span, const std::function<void()>& call) {
  try {
    const Focus focus(span.get());
    call();
  } catch (...) {
    const runtime::Failure failure = runtime::Failure::current();
    if (failure.is_survivable()) throw;
    span->record.error = failure.what();
    recorder_.finish({&span, 1});
    throw;
  }
  number(span.get());
  recorder_.finish({&span, 1});
}

collector::GpuBatch Focus::gpu_batch() const {
  const collector::Operation& record = first().record;
  return {.kind = record.subject.kind,
          .set = record.subject.set,
          // A direct call gets its number when it has succeeded.
          .id = record.id.value_or(first().track->next_id()),
          .bytes = bytes_,
          .fused = static_cast<uint32_t>(spans_.size())};
}

Focus* Focus::innermost() { return innermost_focus; }

void Focus::add(Span* span, uint64_t bytes) {
  bytes_ += bytes;
  // The tensors of a group are adjacent.
  if (span != nullptr && (spans_.empty() || spans_.back() != span)) spans_.push_back(span);
}

void Focus::begin_call(Span& call) {
  add(&call, call.record.subject.bytes);
  begin();
  await_or_transfer();
}

void Focus::begin() { outer_ = std::exchange(innermost_focus, this); }

void Focus::end() {
  if (!is_meeting_) enter_all(first().has_met ? Stage::kQueue : Stage::kWait);
  innermost_focus = outer_;
}

void Focus::enter_all(Stage stage) {
  const Time time = collector::now();
  for (Span* span : spans_) span->enter(stage, time, bytes_, spans_.size());
}

void Focus::await_or_transfer() {
  awaits_opening_ = !first().has_met;
  awaits_opening_ ? enter_all(Stage::kWait) : transfer();
}

void Focus::describe(Kind kind, ringrun_dtype dtype, runtime::Counts parts, bool gpu) {
  Span& span = *spans_.front();
  if (!std::exchange(span.needs_tensor, false)) return;
  const size_t count = std::accumulate(parts.begin(), parts.end(), size_t{0});
  bytes_ = count * runtime::size_of(dtype);
  span.track->recorder().amend(span, [&](collector::Subject& subject) {
    subject.kind = kind;
    subject.bytes = bytes_;
    subject.tensors = 1;
    subject.dtype = runtime::kTypes[dtype].name;
    subject.shape.assign(1, count);
    subject.gpu = gpu;
  });
  if (span.has_met) transfer();
}

void Focus::on_opening(bool agreed, bool moved_data) {
  if (!std::exchange(awaits_opening_, false) || !agreed) return;
  const Time time = collector::now();
  first().track->set_last_met(time);
  for (Span* span : spans_) {
    if (!std::exchange(span->has_met, true) && is_meeting_) span->enter(Stage::kQueue, time);
  }
  if (!moved_data && !is_meeting_) transfer();
  if (outer_ != nullptr) outer_->on_opening(agreed, moved_data);
}

void Focus::transfer() {
  const collector::Subject& subject = first().record.subject;
  if (subject.tensors > 0) enter_all(subject.gpu ? Stage::kLaunch : Stage::kTransfer);
}

}  // namespace ringrun::trace
