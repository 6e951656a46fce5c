#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "launcher/job/fleet.hpp"

namespace ringrun::launcher {

// Which hosts a job of fixed size runs on, whether it starts again after a failure, and when.
class Restarts {
 public:
  Restarts(const Plan& plan, Fleet& fleet);

  // The hosts of the current attempt, in the order in which they take ranks.
  const std::vector<HostIndex>& lineup() const { return lineup_; }
  uint32_t count() const { return count_; }

  void on_survey(HostIndex host, const Survey& survey) { gpus_[host] = survey.gpus; }

  // Why this cause must end the job, which is empty if that goes without saying. Nothing if another
  // attempt may follow.
  std::optional<std::string> objection_to(const Cause& cause) const;
  // Counts a restart, and returns the pause before it.
  Duration back_off(Duration run_time);
  // Puts spare hosts in this one's place, so that the others keep their ranks if the slots match.
  // Returns false, and changes nothing, if there are too few.
  bool replace(HostIndex host, size_t rank_count);

 private:
  uint32_t slots_of(HostIndex host) const;

  const Plan& plan_;
  Fleet& fleet_;
  std::vector<HostIndex> lineup_;
  std::map<HostIndex, uint32_t> gpus_;
  size_t used_spares_ = 0;
  uint32_t count_ = 0;
  Duration delay_{};
};

}  // namespace ringrun::launcher
