#pragma once

#include <cstdint>
#include <optional>

#include "rendezvous/ticket.hpp"

namespace ringrun::rendezvous {

// For a worker of an elastic job: waits for a place in the next generation, and returns the ticket
// to it, or nothing if the job has no place for this worker. `commit` is the latest that it holds.
// Throws Error or Interrupted.
std::optional<Ticket> await_admission(Ticket ticket, std::optional<uint64_t> commit);

}  // namespace ringrun::rendezvous
