#pragma once

#include <map>
#include <optional>
#include <string>

#include "launcher/job/outcome.hpp"
#include "launcher/nodes/arrival.hpp"
#include "launcher/nodes/membership.hpp"

namespace ringrun::launcher {

struct Guest {
  NodeArrival arrival;
  Fd socket;
};

// Node 0's guests, by node rank.
struct Gathering {
  std::map<uint32_t, Guest> guests;
  Secret secret;
  std::optional<Cause> failure;  // Why some have not come.
};

// Waits until all other nodes are there. One that leaves meanwhile may come again. Throws Error.
Gathering gather_nodes(const Membership& member, const Options& options);

// Tells a node how its part in the job has ended, if it still listens.
void dismiss(const Fd& socket, const Conclusion& conclusion);

}  // namespace ringrun::launcher
