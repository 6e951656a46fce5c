// The part of Job that time drives: heartbeats, timeouts and the status line.
#include <algorithm>
#include <csignal>

#include "common/format.hpp"
#include "common/phrases.hpp"
#include "launcher/elastic/elastic.hpp"
#include "launcher/job/job.hpp"

namespace ringrun::launcher {

void Job::set_alarm(Alarm alarm, Duration delay) { alarms_[alarm] = effects_.now() + delay; }

Clock::time_point Job::next_alarm() const {
  auto earliest = elastic_ && !is_over() ? elastic_->review_due() : Clock::time_point::max();
  for (const auto& [alarm, time] : alarms_) earliest = std::min(earliest, time);
  return earliest;
}

void Job::on_time() {
  const auto now = effects_.now();
  if (elastic_ && !is_over() && elastic_->review_due() <= now) {
    // The wait may end here, and was no idleness.
    if (!elastic_->awaited().empty()) last_output_ = now;
    attempt([this] { elastic_->review(); });
  }
  const auto is_due = [now](const auto& entry) { return entry.second <= now; };
  for (auto due = alarms_.begin(); !is_over();) {
    due = std::find_if(alarms_.begin(), alarms_.end(), is_due);
    if (due == alarms_.end()) return;
    ring(alarms_.extract(due).key());
  }
}

void Job::ring(Alarm alarm) {
  switch (alarm) {
    case Alarm::kBeat:
      return beat();
    case Alarm::kStatus:
      return show_status();
    case Alarm::kStart:
      return time_out_start();
    case Alarm::kTimeout:
      return time_out("--timeout",
                      formatted("the job ran for longer than its --timeout of {}",
                                in_seconds(plan_.options.timeout.value_or(Duration()))));
    case Alarm::kIdle:
      return check_idleness();
    case Alarm::kVerdict:
      return seek_verdict();
    case Alarm::kStop:
      return stop({SIGTERM});
    case Alarm::kGiveUp:
      return give_up();
    case Alarm::kFence:
      return report_open_fence();
    case Alarm::kDesertion:
      return end_for_desertion();
    case Alarm::kRestart:
      return attempt([this] { start_ranks_if_ready(); });
  }
}

void Job::beat() {
  const Duration timeout = plan_.options.heartbeat_timeout;
  set_alarm(Alarm::kBeat, Pulse::interval(timeout));
  broadcast(Heartbeat{});
  for (HostIndex host = 0; host < hosts_.size(); ++host) {
    if (hosts_[host].link == Link::kConnected && !hosts_[host].pulse.beat()) {
      on_closed(host,
                formatted("no heartbeat for {} (--heartbeat-timeout), so it is frozen or cut off",
                          in_seconds(timeout)));
    }
  }
}

std::vector<std::string> Job::awaited_hosts() const {
  std::vector<std::string> names;
  for (HostIndex host = 0; host < hosts_.size(); ++host) {
    if (is_stopping_ || !startup_ ? hosts_[host].link == Link::kConnected
                                  : startup_->is_waiting_for(host)) {
      names.push_back(plan_.hosts[host].name);
    }
  }
  return names;
}

void Job::show_status() {
  set_alarm(Alarm::kStatus, kStatusInterval);
  const std::vector<std::string> names = awaited_hosts();
  if (names.empty()) return effects_.status("");
  if (is_stopping_) {
    effects_.status(
        formatted("waiting for ranks to exit on {}; Ctrl-C kills them now", abridged(names)));
    return;
  }
  const auto waited = std::chrono::duration_cast<std::chrono::seconds>(effects_.now() - began_);
  effects_.status(formatted("waiting for {} of {} hosts to {} ({}): {}", names.size(),
                            hosts_.size(), startup_->phase(), in_seconds(waited), abridged(names)));
}

void Job::time_out_start() {
  std::vector<HostIndex> late;
  for (HostIndex host = 0; host < hosts_.size(); ++host) {
    if (startup_->is_waiting_for(host)) late.push_back(host);
  }
  if (is_restarting()) {
    for (const HostIndex host : late) {
      on_closed(host, "it was not ready for the restart within --grace-period and --start-timeout");
    }
    return;
  }
  Cause cause{.message = formatted(
                  "{} did not {} within the --start-timeout of {}. Check that with plain ssh, or "
                  "allow more time",
                  abridged(awaited_hosts()), startup_->phase(),
                  in_seconds(plan_.options.start_timeout))};
  cause.host = late.at(0);
  cause.evidence = effects_.login_messages(late[0]);
  fail(std::move(cause));
  for (const HostIndex host : late) close(host);
}

void Job::check_idleness() {
  const Duration limit = plan_.options.idle_timeout.value_or(Duration());
  // Ranks that wait for a slow reader, or for the next generation, are not idle.
  if (effects_.output_is_pending() || (elastic_ && !elastic_->awaited().empty())) {
    last_output_ = effects_.now();
  }
  if (effects_.now() < last_output_ + limit) {
    alarms_[Alarm::kIdle] = last_output_ + limit;
    return;
  }
  time_out("--idle-timeout", formatted("no rank has printed anything for the --idle-timeout of {}",
                                       in_seconds(limit)));
}

// The ranks must still be as they were when the report looks at them.
void Job::time_out(const std::string& flag, const std::string& message) {
  if (!settle({Cause::Kind::kTimeout, kTimeoutStatus, message})) return;
  stops_after_report_ = !outcome_.ranks.empty() && effects_.report_hang(flag);
  if (!stops_after_report_) stop({SIGTERM});
}

void Job::on_hang_reported() {
  if (std::exchange(stops_after_report_, false) && !is_stopping_) stop({SIGTERM});
}

void Job::report_hang_on_request() {
  if (elastic_ && !elastic_->awaited().empty()) effects_.notice(elastic_->awaited());
  if (!outcome_.ranks.empty()) {
    effects_.report_hang("request");
  } else if (startup_ && !is_stopping_) {
    effects_.notice(formatted("no rank has started: waiting for {} to {}",
                              abridged(awaited_hosts()), startup_->phase()));
  }
}

void Job::give_up() {
  const std::vector<std::string> names = awaited_hosts();
  if (!names.empty()) {
    effects_.notice(
        formatted("{} did not confirm that the job's processes are gone", abridged(names)));
  }
  for (HostIndex host = 0; host < hosts_.size(); ++host) close(host);
}

}  // namespace ringrun::launcher
