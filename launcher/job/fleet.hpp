#pragma once

#include "launcher/job/outcome.hpp"
#include "launcher/job/plan.hpp"

namespace ringrun::launcher {

// What the parts that choose a job's hosts and workers ask of the Job, which holds the connections.
class Fleet {
 public:
  virtual ~Fleet() = default;

  // Logs in. Every login has an index of its own in the plan's hosts.
  virtual HostIndex enlist(const PlannedHost& host) = 0;
  // Ends the host's agent, or its login, while the job goes on.
  virtual void let_go(HostIndex host) = 0;
  // The ranks are done, so the agents may end once their hosts are clean.
  virtual void release() = 0;
  virtual void fail(Cause cause) = 0;
};

}  // namespace ringrun::launcher
