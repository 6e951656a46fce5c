#pragma once

#include <cstdint>
#include <optional>

#include "common/auth.hpp"
#include "common/environment.hpp"
#include "common/net.hpp"
#include "rendezvous/layout.hpp"

namespace ringrun::rendezvous {

// What a worker needs to join its job. It travels in the worker's environment.
struct Ticket {
  Endpoint server;
  Secret secret;
  uint32_t generation = 0;
  uint32_t rank = 0;
  PortRange ports;
  // In an elastic job the worker has a number of its own, and must ask for a generation and a rank.
  std::optional<uint32_t> worker;
  std::optional<Position> position;  // Comes with the answer.
};

void export_ticket(const Ticket& ticket, Environment& environment);

// Nothing if ringrun did not start this process. Throws Error if the ticket is damaged.
std::optional<Ticket> import_ticket(const Environment& environment);

PortRange import_port_range(const Environment& environment);

// Sets PMI_FD, with a mark that tells ringrun's PMI variables from those of an mpirun inside it.
void export_pmi_descriptor(int descriptor, Environment& environment);
bool pmi_is_ringruns(const Environment& environment);

Credentials server_credentials(const Secret& secret);

}  // namespace ringrun::rendezvous
