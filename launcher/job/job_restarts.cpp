// The part of Job that starts it again after a failure. The agents stay, clear their hosts and
// survey them anew, so every attempt goes through the same Startup as the first.
#include <algorithm>

#include "common/format.hpp"
#include "launcher/job/job.hpp"

namespace ringrun::launcher {

// Returns whether the job goes on in spite of `cause`.
bool Job::recover(const Cause& cause) {
  if (plan_.options.max_restarts == 0) return false;
  if (outcome_.cause || outcome_.ranks.empty() || is_released_) return false;
  if (cause.kind == Cause::Kind::kRank && is_restarting()) return true;
  const bool is_hosts_fault =
      cause.host && (cause.kind == Cause::Kind::kLostHost ||
                     (is_restarting() && cause.kind == Cause::Kind::kStart));
  const bool ends_attempt = !is_restarting() && (!is_hosts_fault || has_rank_on(*cause.host));

  std::optional<std::string> objection;
  if (ends_attempt || !is_hosts_fault) objection = restarts_.objection_to(cause);
  if (!objection && is_hosts_fault && !replace(*cause.host)) {
    objection = formatted("no spare host can take the place of {}", plan_.hosts[*cause.host].name);
  }
  if (objection) {
    if (!objection->empty()) effects_.notice("not restarting, since " + *objection);
    return false;
  }

  if (ends_attempt) {
    end_attempt(cause);
  } else {
    effects_.notice(cause.message);
  }
  if (is_restarting()) survey_again();
  return true;
}

bool Job::has_rank_on(HostIndex host) const {
  return std::any_of(outcome_.ranks.begin(), outcome_.ranks.end(),
                     [host](const RankRecord& rank) { return rank.host == host; });
}

bool Job::replace(HostIndex host) {
  if (!restarts_.replace(host, outcome_.ranks.size())) return false;
  let_go(host);
  return true;
}

void Job::end_attempt(const Cause& cause) {
  const Duration delay =
      restarts_.back_off(std::chrono::duration_cast<Duration>(effects_.now() - attempt_began_));
  effects_.notice(formatted("{}; restart {} of {} follows", cause.message, restarts_.count(),
                            plan_.options.max_restarts));
  effects_.abort_collectives(cause.message);
  attempt_cause_ = cause;
  for (const Alarm moot : {Alarm::kVerdict, Alarm::kIdle}) alarms_.erase(moot);
  set_alarm(Alarm::kRestart, delay);
}

void Job::survey_again() {
  for (const HostIndex host : restarts_.lineup()) {
    if (std::exchange(hosts_[host].has_surveyed, false)) effects_.send(host, Renew{});
  }
  startup_ = std::make_unique<Startup>(plan_, effects_, outcome_, restarts_.lineup(),
                                       outcome_.ranks.size());
  set_alarm(Alarm::kStart, plan_.options.grace_period + plan_.options.start_timeout);
  set_alarm(Alarm::kStatus, kStatusInterval);
}

void Job::forget_attempt() {
  outcome_.earlier.push_back({attempt_cause_, std::exchange(outcome_.ranks, {})});
  attempt_cause_.reset();
  verdict_ = std::make_unique<Verdict>(plan_, outcome_.ranks);
  deserter_.reset();
  exited_ranks_ = 0;
  for (HostState& host : hosts_) host.running_ranks = 0;
  for (const Alarm moot : {Alarm::kFence, Alarm::kDesertion}) alarms_.erase(moot);
}

}  // namespace ringrun::launcher
