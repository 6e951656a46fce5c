#pragma once

#include <optional>
#include <string>

#include "launcher/job/outcome.hpp"
#include "launcher/job/plan.hpp"

namespace ringrun::launcher {

// Tells the root cause from its consequences when ranks fail.
//
// The first failure to be reported is often not the first to happen: a rank that raises closes its
// sockets and then takes a while to exit, and meanwhile its peers fail for want of it. So a rank
// that the others have blamed gets a few seconds to deliver its own status.
class Verdict {
 public:
  Verdict(const Plan& plan, const std::vector<RankRecord>& ranks) : plan_(plan), ranks_(ranks) {}

  // `stall` is the reason, if the culprit is alive but kept the others waiting too long.
  void on_blame(uint32_t culprit, Clock::time_point now, std::string stall = {});
  // A signal such as SIGUSR1, by which a scheduler warns of the job's end, has reached the ranks.
  void on_warning(int signal, Clock::time_point now);
  void on_exit(const Exited& exit, Clock::time_point now);

  bool is_warned(Clock::time_point now) const {
    return warning_ != 0 && now - warned_at_ <= plan_.options.grace_period;
  }

  // Nothing if no rank has failed, or if it is too early to say.
  std::optional<Cause> cause(Clock::time_point now) const;
  // When cause() stops waiting.
  std::optional<Clock::time_point> deadline() const;
  // This failure, taken as the cause.
  Cause cause_for(const Exited& exit) const;

 private:
  const Plan& plan_;
  const std::vector<RankRecord>& ranks_;
  std::optional<Exited> first_failure_;
  Clock::time_point failed_at_;
  std::optional<uint32_t> suspect_;
  std::string stall_;
  Clock::time_point blamed_at_;
  int warning_ = 0;
  Clock::time_point warned_at_;
};

}  // namespace ringrun::launcher
