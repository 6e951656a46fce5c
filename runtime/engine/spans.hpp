#pragma once

#include <span>

#include "runtime/engine/operation.hpp"
#include "runtime/trace/track.hpp"

// An operation's way through the engine, as the timeline shows it. Apart from the numbering, these
// do nothing for operations that are not recorded.
namespace ringrun::engine {

// Once its request has been adopted. Only if the recorder is active.
void open_span(trace::Track& track, Operation& operation);
// For a blocking call that takes its turn among the operations.
void adopt_span(Operation& call, trace::SpanPtr span);

// A round has taken them up.
void mark_waiting(trace::Track& track, std::span<Operation* const> operations);
// All ranks have them, in this order.
void mark_met(trace::Track& track, std::span<Operation* const> operations);
// Instead, after a round without a vote.
void number(trace::Track& track, std::span<Operation* const> operations);
// Call before they are done, so that a rank which dies on their return has reported them.
void finish_spans(trace::Track& track, std::span<Operation* const> operations);

}  // namespace ringrun::engine
