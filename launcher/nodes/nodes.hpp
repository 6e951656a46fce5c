#pragma once

#include "launcher/job/outcome.hpp"
#include "launcher/nodes/membership.hpp"

// Jobs with one launcher on each node, as torchrun, srun and Kubernetes start them. Node 0 runs the
// job, and the others give it their agents over TCP.
namespace ringrun::launcher {

// The nodes as --dry-run shows them, which takes all to be like this one.
HostList presumed_nodes(const Membership& member);

// Plays this node's part, and reports the job's end. Only node 0 gets a `summary` to write.
Outcome run_node(const Membership& member, Options options, Environment environment,
                 const Fd& summary);

}  // namespace ringrun::launcher
