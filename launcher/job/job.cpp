#include "launcher/job/job.hpp"

#include <algorithm>
#include <csignal>

#include "common/error.hpp"

namespace ringrun::launcher {
namespace {

using namespace std::chrono_literals;

// Time for an agent to kill its workers and say so.
constexpr Duration kKillAllowance = 3s;

}  // namespace

Job::Job(const Plan& plan, Effects& effects)
    : plan_(plan),
      effects_(effects),
      hosts_(plan.hosts.size()),
      open_hosts_(hosts_.size()),
      startup_(plan, effects, outcome_),
      verdict_(plan, outcome_.ranks),
      began_(effects.now()) {
  set_alarm(Alarm::kBeat, Pulse::interval(plan.options.heartbeat_timeout));
  set_alarm(Alarm::kStatus, kStatusInterval);
  set_alarm(Alarm::kStart, plan.options.start_timeout);
  if (plan.options.timeout) set_alarm(Alarm::kTimeout, *plan.options.timeout);
}

void Job::on_connected(HostIndex host) {
  hosts_[host].link = Link::kConnected;
  effects_.send(host, make_setup(plan_, host));
}

void Job::on_message(HostIndex host, const FromAgent& message) {
  hosts_[host].pulse.hear();
  try {
    std::visit([&](const auto& body) { handle(host, body); }, message);
  } catch (const UsageError& error) {
    fail({.status = kUsageStatus, .message = error.what()});
  } catch (const Error& error) {
    fail({.message = error.what()});
  }
}

void Job::on_closed(HostIndex host, const std::string& reason) {
  const Link link = hosts_[host].link;
  const std::vector<std::string> evidence = effects_.login_messages(host);
  close(host);
  if (link == Link::kFinished) return;
  const bool was_up = link == Link::kConnected;
  const std::string message =
      formatted("{} {}: {}", was_up ? "lost" : "cannot start on", plan_.hosts[host].name, reason);
  if (outcome_.cause && was_up && !outcome_.ranks.empty()) effects_.notice(message);
  fail({.kind = was_up ? Cause::Kind::kLostHost : Cause::Kind::kStart,
        .message = message,
        .host = host,
        .evidence = evidence});
}

void Job::on_signal(int signal) {
  if (signal == SIGINT && is_stopping_) {
    stop({SIGKILL});
  } else if (signal == SIGQUIT) {
    report_hang_on_request();
  } else if (is_warning(signal) && !outcome_.ranks.empty()) {
    verdict_.on_warning(signal, effects_.now());
    broadcast(Forward{signal});
  } else {
    end_from_outside(signal, std::nullopt);
  }
}

void Job::on_blame(uint32_t culprit) { verdict_.on_blame(culprit, effects_.now()); }

void Job::on_stall(uint32_t culprit, const std::string& reason) {
  verdict_.on_blame(culprit, effects_.now(), reason);
}

void Job::on_output_written() { last_output_ = effects_.now(); }

void Job::fail(Cause cause) {
  if (settle(std::move(cause))) stop({SIGTERM});
}

void Job::handle(HostIndex host, const Survey& survey) {
  if (outcome_.cause) return;
  startup_.on_survey(host, survey);
  start_ranks_if_ready();
}

void Job::handle(HostIndex host, const Routes& routes) {
  if (outcome_.cause) return;
  startup_.on_routes(host, routes);
  start_ranks_if_ready();
}

void Job::handle(HostIndex host, const Exited& exit) {
  check_ownership(host, exit.rank);
  outcome_.ranks[exit.rank].exit = exit;
  // A rank that aborts through an adapter is the cause before its last lines are known.
  if (outcome_.cause && outcome_.cause->rank == exit.rank)
    outcome_.cause->evidence = exit.last_errors;
  // Only the cause's lines are shown, and the verdict needs no others' once there is one.
  if (outcome_.cause) outcome_.ranks[exit.rank].exit->last_errors = {};
  --hosts_[host].running_ranks;
  effects_.verbose(describe(exit, plan_.hosts[host].name));
  verdict_.on_exit(exit, effects_.now());
  seek_verdict();
  check_for_desertion(exit);
  effects_.announce_exit(exit.rank);
  if (++exited_ranks_ < outcome_.ranks.size() || is_stopping_) return;
  // Only what the ranks left behind remains. It may first linger, and then has its grace period.
  alarms_.erase(Alarm::kTimeout);
  alarms_.erase(Alarm::kIdle);
  set_alarm(Alarm::kGiveUp, 2 * (plan_.options.grace_period + kKillAllowance));
}

void Job::handle(HostIndex host, const Problem& problem) {
  fail({.status = problem.status,
        .message = formatted("cannot start on {}: {}", plan_.hosts[host].name, problem.message),
        .host = host});
}

void Job::handle(HostIndex host, Signalled signalled) {
  if (signalled.signal == SIGQUIT) {
    report_hang_on_request();
  } else if (is_warning(signalled.signal)) {
    verdict_.on_warning(signalled.signal, effects_.now());
  } else {
    end_from_outside(signalled.signal, host);
  }
}

void Job::handle(HostIndex host, Finished /*finished*/) {
  hosts_[host].link = Link::kFinished;
  if (hosts_[host].running_ranks > 0 && !outcome_.cause) {
    throw Error("the agent on {} has ended without the status of every rank",
                plan_.hosts[host].name);
  }
}

void Job::handle(HostIndex host, const Notice& notice) {
  effects_.notice(formatted("{}: {}", plan_.hosts[host].name, notice.text));
}

void Job::handle(HostIndex /*host*/, const Output& /*output*/) { last_output_ = effects_.now(); }

void Job::check_ownership(HostIndex host, uint32_t rank) const {
  if (rank >= outcome_.ranks.size() || outcome_.ranks[rank].host != host) {
    throw Error("the agent on {} reports a rank that is not its own", plan_.hosts[host].name);
  }
}

void Job::start_ranks_if_ready() {
  const std::optional<Arrangement>& arrangement = startup_.arrangement();
  if (!arrangement) return;
  alarms_.erase(Alarm::kStart);
  alarms_.erase(Alarm::kStatus);
  effects_.status("");
  effects_.prepare_for_workers(*arrangement);
  store_ = rendezvous::Store(arrangement->host_of_rank.size());

  for (const HostIndex host : arrangement->host_of_rank) {
    outcome_.ranks.push_back({host});
    ++hosts_[host].running_ranks;
  }
  const std::vector<Start> starts = make_starts(plan_, *arrangement);
  for (HostIndex host = 0; host < hosts_.size(); ++host) {
    effects_.send(host, host < starts.size() ? ToAgent(starts[host]) : Stop{SIGTERM});
  }
  last_output_ = effects_.now();
  if (plan_.options.idle_timeout) set_alarm(Alarm::kIdle, *plan_.options.idle_timeout);
}

void Job::seek_verdict() {
  if (outcome_.cause) return;
  std::optional<Cause> cause = verdict_.cause(effects_.now());
  if (!cause) {
    if (const auto deadline = verdict_.deadline()) alarms_[Alarm::kVerdict] = *deadline;
  } else if (cause->kind == Cause::Kind::kSignal) {
    // The others have had the same warning, and may be saving. Another signal could spoil that.
    settle(std::move(*cause));
    set_alarm(Alarm::kStop, plan_.options.grace_period);
  } else {
    fail(std::move(*cause));
  }
}

void Job::end_from_outside(int signal, std::optional<HostIndex> receiver) {
  std::string message = signal == SIGINT ? "the job was interrupted by SIGINT"
                                         : formatted("the job was terminated from outside by {}",
                                                     signal_name(signal));
  if (receiver) message += ", sent to the agent on " + plan_.hosts[*receiver].name;
  // Not settle(): the ranks may need their collectives to save.
  if (!outcome_.cause) {
    outcome_.cause = Cause{Cause::Kind::kSignal, status_of_signal(signal), message, receiver};
  }
  // Few programs clean up on SIGHUP.
  if (!is_stopping_) stop({signal == SIGHUP ? SIGTERM : signal, /*from_outside=*/true});
}

bool Job::settle(Cause cause) {
  if (outcome_.cause) return false;
  if (cause.rank || cause.host) effects_.abort_collectives(cause.message);
  outcome_.cause = std::move(cause);
  return true;
}

void Job::stop(Stop order) {
  is_stopping_ = true;
  for (const Alarm moot : {Alarm::kStart, Alarm::kVerdict, Alarm::kStop}) alarms_.erase(moot);
  broadcast(order);
  for (HostIndex host = 0; host < hosts_.size(); ++host) {
    if (hosts_[host].link == Link::kLoggingIn) close(host);
  }
  const bool has_grace = order.signal != SIGKILL && !outcome_.ranks.empty();
  set_alarm(Alarm::kGiveUp, (has_grace ? plan_.options.grace_period : 0s) + kKillAllowance);
  set_alarm(Alarm::kStatus, kStatusInterval);
}

void Job::close(HostIndex host) {
  if (std::exchange(hosts_[host].link, Link::kClosed) == Link::kClosed) return;
  effects_.disconnect(host);
  if (--open_hosts_ > 0) return;
  if (!outcome_.cause) outcome_.cause = verdict_.cause(Clock::time_point::max());
  outcome_.run_time = std::chrono::duration_cast<Duration>(effects_.now() - began_);
  alarms_.clear();
}

void Job::broadcast(const ToAgent& message) {
  for (HostIndex host = 0; host < hosts_.size(); ++host) {
    if (hosts_[host].link == Link::kConnected) effects_.send(host, message);
  }
}

}  // namespace ringrun::launcher
