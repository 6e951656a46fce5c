#pragma once

#include <cstdint>
#include <list>
#include <memory>

#include "collector/events.hpp"

namespace ringrun::trace {

using collector::Kind;
using collector::Stage;
using collector::Time;

class Track;

// An operation while it is being recorded. Whoever has the operation may enter its phases; the
// subject changes only under the recorder's lock.
struct Span {
  void enter(Stage stage, Time time, uint64_t bytes = 0, uint32_t fused = 0) {
    if (stage == Stage::kTransfer || record.phases.back().stage != stage) {
      record.phases.push_back({stage, time, bytes, fused});
    }
  }

  collector::Operation record;
  Track* track = nullptr;
  bool has_met = false;       // All ranks are known to have arrived.
  bool needs_tensor = false;  // A blocking call's, until its arguments have been checked.

  // The recorder's.
  std::list<Span>::iterator place;
  Time start = 0;
  uint64_t session = 0;
  uint64_t nvtx_range = 0;
  bool is_announced = false;
};

// Drops a span that has not been finished.
struct Discard {
  void operator()(Span* span) const;
};

// Null unless a timeline or a profiler is listening.
using SpanPtr = std::unique_ptr<Span, Discard>;

}  // namespace ringrun::trace
