// The part of Job that takes hosts on and lets them go, and so comes to an end.
#include <csignal>

#include "launcher/job/job.hpp"

namespace ringrun::launcher {
namespace {

using namespace std::chrono_literals;

// Time for an agent to kill its workers and say so.
constexpr Duration kKillAllowance = 3s;

}  // namespace

HostIndex Job::enlist(const PlannedHost& host) {
  hosts_.emplace_back();
  ++open_hosts_;
  effects_.connect(host);
  return hosts_.size() - 1;
}

void Job::let_go(HostIndex host) {
  hosts_[host].is_let_go = true;
  if (hosts_[host].link == Link::kConnected) effects_.send(host, Stop{SIGTERM});
  if (hosts_[host].link == Link::kLoggingIn) close(host);
}

// Only what the ranks left behind remains. It may first linger, and then has its grace period.
void Job::release() {
  is_released_ = true;
  alarms_.erase(Alarm::kTimeout);
  alarms_.erase(Alarm::kIdle);
  set_alarm(Alarm::kGiveUp, 2 * (plan_.options.grace_period + kKillAllowance));
  if (plan_.keeps_agents()) broadcast_last(Release{});
}

void Job::stop(Stop order) {
  is_stopping_ = true;
  for (const Alarm moot : {Alarm::kStart, Alarm::kVerdict, Alarm::kStop, Alarm::kRestart}) {
    alarms_.erase(moot);
  }
  const bool has_grace = order.signal != SIGKILL && !outcome_.ranks.empty();
  set_alarm(Alarm::kGiveUp, (has_grace ? plan_.options.grace_period : 0s) + kKillAllowance);
  set_alarm(Alarm::kStatus, kStatusInterval);
  broadcast_last(order);
}

void Job::broadcast_last(const ToAgent& message) {
  broadcast(message);
  for (HostIndex host = 0; host < hosts_.size(); ++host) {
    if (hosts_[host].link == Link::kLoggingIn) close(host);
  }
  conclude_if_over();
}

void Job::disconnect(HostIndex host) {
  if (std::exchange(hosts_[host].link, Link::kClosed) == Link::kClosed) return;
  effects_.disconnect(host);
  --open_hosts_;
}

void Job::close(HostIndex host) {
  disconnect(host);
  conclude_if_over();
}

void Job::conclude_if_over() {
  const bool may_enlist = plan_.keeps_agents() && !is_stopping_ && !is_released_;
  if (open_hosts_ > 0 || may_enlist) return;
  is_over_ = true;
  if (!outcome_.cause) outcome_.cause = verdict_->cause(Clock::time_point::max());
  outcome_.run_time = std::chrono::duration_cast<Duration>(effects_.now() - began_);
  alarms_.clear();
}

void Job::broadcast(const ToAgent& message) {
  for (HostIndex host = 0; host < hosts_.size(); ++host) {
    if (hosts_[host].link == Link::kConnected) effects_.send(host, message);
  }
}

}  // namespace ringrun::launcher
