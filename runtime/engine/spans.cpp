#include "runtime/engine/spans.hpp"

#include <vector>

#include "runtime/reduce/types.hpp"

namespace ringrun::engine {
namespace {

using trace::Stage;

bool may_have_spans() { return trace::ever_active.load(std::memory_order_relaxed); }

void describe(const Operation& operation, collector::Subject& subject) {
  const Recipe& recipe = operation.recipe;
  subject.kind = trace::kind_of(recipe.collective, recipe.op);
  subject.gpu = recipe.memory == RINGRUN_CUDA;
  if (operation.kind == Operation::Kind::kNamed) {
    subject.name.assign(operation.name.data(), operation.name.size());
  }
  subject.tensors = operation.tensors.size();
  subject.bytes = 0;
  for (const Tensor& tensor : operation.tensors) {
    subject.bytes += tensor.count() * runtime::size_of(tensor.dtype);
  }
  if (operation.tensors.empty()) return;
  const Tensor& first = operation.tensors.front();
  subject.dtype = runtime::kTypes.at(first.dtype).name;
  subject.shape.assign(first.shape.begin(), first.shape.end());
}

}  // namespace

void open_span(trace::Track& track, Operation& operation) {
  operation.span = track.recorder().open(
      track, Stage::kQueue, [&](collector::Subject& subject) { describe(operation, subject); });
}

void adopt_span(Operation& call, trace::SpanPtr span) {
  call.span = std::move(span);
  if (!call.span || !call.has_recipe) return;
  // Beside ranks that have joined, the call itself is never made, and cannot describe itself.
  call.span->needs_tensor = false;
  call.span->track->recorder().amend(*call.span,
                                     [&](collector::Subject& subject) { describe(call, subject); });
}

void mark_waiting(trace::Track& track, std::span<Operation* const> operations) {
  if (!may_have_spans()) return;
  const trace::Time time = collector::now();
  for (const Operation* operation : operations) {
    trace::Span* span = operation->span.get();
    if (span == nullptr) continue;
    // What has queued behind a round that waited for other ranks was waiting for them too.
    if (span->start < track.last_met() && span->record.phases.size() == 1) {
      span->record.phases[0].stage = Stage::kWait;
      span->enter(Stage::kQueue, track.last_met());
    }
    span->enter(Stage::kWait, time);
  }
}

void mark_met(trace::Track& track, std::span<Operation* const> operations) {
  number(track, operations);
  if (!may_have_spans()) return;
  track.set_last_met(collector::now());
  for (const Operation* operation : operations) {
    if (operation->span) operation->span->enter(Stage::kQueue, track.last_met());
  }
}

void number(trace::Track& track, std::span<Operation* const> operations) {
  for (const Operation* operation : operations) track.number(operation->span.get());
}

void finish_spans(trace::Track& track, std::span<Operation* const> operations) {
  if (!may_have_spans()) return;
  std::vector<trace::SpanPtr> spans;
  for (Operation* operation : operations) {
    if (!operation->span) continue;
    collector::Operation& record = operation->span->record;
    if (operation->failure) record.error = operation->failure->what();
    // It has failed behind a round that never ended.
    if (!operation->span->has_met && record.phases.size() == 1)
      record.phases[0].stage = Stage::kWait;
    spans.push_back(std::move(operation->span));
  }
  if (!spans.empty()) track.recorder().finish(spans);
}

}  // namespace ringrun::engine
