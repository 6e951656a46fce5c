#pragma once

#include "launcher/job/plan.hpp"
#include "launcher/nodes/membership.hpp"

namespace ringrun::launcher {

// The whole life of a node other than node 0: finds that one, and connects it to an agent that runs
// the command of `plan`. Returns when the job is over and no process of it is left here.
Conclusion serve_node_0(const Membership& member, const Plan& plan);

}  // namespace ringrun::launcher
