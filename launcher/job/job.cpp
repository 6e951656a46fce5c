#include "launcher/job/job.hpp"

#include <algorithm>
#include <csignal>

#include "common/error.hpp"
#include "launcher/elastic/elastic.hpp"

namespace ringrun::launcher {
namespace {

using namespace std::chrono_literals;

// Time for a rank that has abandoned the job to say why, and to exit with a status of its own.
constexpr Duration kWaitAfterAbandon = 5s;

}  // namespace

Job::Job(const Plan& plan, Effects& effects)
    : plan_(plan),
      effects_(effects),
      hosts_(plan.hosts.size()),
      open_hosts_(hosts_.size()),
      restarts_(plan, *this),
      verdict_(std::make_unique<Verdict>(plan, outcome_.ranks)),
      began_(effects.now()),
      last_output_(began_) {
  const Options& options = plan.options;
  set_alarm(Alarm::kBeat, Pulse::interval(options.heartbeat_timeout));
  if (options.timeout) set_alarm(Alarm::kTimeout, *options.timeout);
  if (options.is_elastic()) {
    elastic_ = std::make_unique<Elastic>(plan, effects, static_cast<Fleet&>(*this), outcome_);
    if (options.idle_timeout) set_alarm(Alarm::kIdle, *options.idle_timeout);
    return;
  }
  startup_ =
      std::make_unique<Startup>(plan, effects, outcome_, restarts_.lineup(), options.rank_count);
  set_alarm(Alarm::kStatus, kStatusInterval);
  set_alarm(Alarm::kStart, options.start_timeout);
}

Job::~Job() = default;

void Job::on_connected(HostIndex host) {
  hosts_[host].link = Link::kConnected;
  effects_.send(host, make_setup(plan_, host));
}

void Job::on_message(HostIndex host, const FromAgent& message) {
  hosts_[host].pulse.hear();
  if (hosts_[host].is_let_go && !std::holds_alternative<Finished>(message)) return;
  attempt([&] { std::visit([&](const auto& body) { handle(host, body); }, message); });
}

void Job::attempt(const std::function<void()>& step) {
  try {
    step();
  } catch (const UsageError& error) {
    fail({.status = kUsageStatus, .message = error.what()});
  } catch (const Error& error) {
    fail({.message = error.what()});
  }
}

void Job::on_closed(HostIndex host, const std::string& reason) {
  const Link link = hosts_[host].link;
  if (link == Link::kFinished || hosts_[host].is_let_go) return close(host);
  std::vector<std::string> evidence = effects_.login_messages(host);
  std::erase(evidence, "ringrun: " + reason);
  // Not close(): with the last host, that would settle on a rank that failed for want of this one.
  disconnect(host);
  const bool was_up = link == Link::kConnected;
  const std::string message =
      formatted("{} {}: {}", was_up ? "lost" : "cannot start on", plan_.hosts[host].name, reason);
  if (outcome_.cause && was_up && !outcome_.ranks.empty()) effects_.notice(message);
  fail_on(host, {.kind = was_up ? Cause::Kind::kLostHost : Cause::Kind::kStart,
                 .message = message,
                 .host = host,
                 .evidence = evidence});
  conclude_if_over();
}

void Job::on_signal(int signal) {
  if (signal == SIGINT && is_stopping_) {
    stop({SIGKILL});
  } else if (signal == SIGQUIT) {
    report_hang_on_request();
  } else if (is_warning(signal) && !outcome_.ranks.empty()) {
    verdict_->on_warning(signal, effects_.now());
    broadcast(Forward{signal});
  } else {
    end_from_outside(signal, std::nullopt);
  }
}

void Job::on_blame(uint32_t culprit) { on_stall(culprit, ""); }

void Job::on_stall(uint32_t culprit, const std::string& reason) {
  if (elastic_) return elastic_->on_blame(culprit, reason);
  verdict_->on_blame(culprit, effects_.now(), reason);
}

void Job::on_abandon(uint32_t rank, const std::string& reason) {
  const HostIndex host = outcome_.ranks.at(rank).host;
  const std::string message =
      formatted("rank {} on {} abandoned the job: {}", rank, plan_.hosts[host].name, reason);
  if (!settle({Cause::Kind::kRank, 1, message, host, rank})) return;
  is_abandoned_ = true;
  set_alarm(Alarm::kStop, outcome_.ranks[rank].exit ? 0s : kWaitAfterAbandon);
}

void Job::on_output_written() { last_output_ = effects_.now(); }

void Job::fail(Cause cause) {
  if (!recover(cause) && settle(std::move(cause))) stop({SIGTERM});
}

void Job::fail_on(HostIndex host, Cause cause) {
  if (elastic_ && !outcome_.cause) return elastic_->on_host_failure(host, cause);
  fail(std::move(cause));
}

void Job::handle(HostIndex host, const Survey& survey) {
  if (outcome_.cause) return;
  hosts_[host].has_surveyed = true;
  if (elastic_) return elastic_->on_survey(host, survey);
  if (!startup_->is_waiting_for(host)) return;
  restarts_.on_survey(host, survey);
  startup_->on_survey(host, survey);
  start_ranks_if_ready();
}

void Job::handle(HostIndex host, const Routes& routes) {
  // It may answer a probe from before a restart.
  if (outcome_.cause || !hosts_[host].has_surveyed) return;
  if (elastic_) return elastic_->on_routes(host, routes);
  if (!startup_->is_waiting_for(host)) return;
  startup_->on_routes(host, routes);
  start_ranks_if_ready();
}

void Job::handle(HostIndex host, const Exited& exit) {
  if (elastic_) return end_worker(host, exit);
  check_ownership(host, exit.rank);
  if (outcome_.ranks[exit.rank].exit) return;
  record_exit(host, exit);
  --hosts_[host].running_ranks;
  if (!is_restarting()) {
    verdict_->on_exit(exit, effects_.now());
    seek_verdict();
    check_for_desertion(exit);
  }
  effects_.announce_exit(exit.rank);
  if (++exited_ranks_ == outcome_.ranks.size() && !is_stopping_ && !is_restarting()) release();
}

void Job::record_exit(HostIndex host, const Exited& exit) {
  std::optional<Exited>& record = outcome_.ranks[exit.rank].exit;
  record = exit;
  effects_.verbose(describe(exit, plan_.hosts[host].name));
  if (outcome_.cause && outcome_.cause->rank == exit.rank) {
    // A rank that aborts or abandons the job is the cause before its last lines are known.
    outcome_.cause->evidence = exit.last_errors;
    if (is_abandoned_ && !is_stopping_) {
      outcome_.cause->status = std::max(exit.termination.shell_status(), 1);
      stop({SIGTERM});
    }
  }
  // Only the cause's lines are shown, and the verdict needs no others' once there is one.
  if (outcome_.cause || is_restarting()) record->last_errors = {};
}

void Job::handle(HostIndex host, const Problem& problem) {
  fail_on(host,
          {.status = problem.status,
           .message = formatted("cannot start on {}: {}", plan_.hosts[host].name, problem.message),
           .host = host});
}

void Job::handle(HostIndex host, Signalled signalled) {
  if (signalled.signal == SIGQUIT) {
    report_hang_on_request();
  } else if (is_warning(signalled.signal)) {
    verdict_->on_warning(signalled.signal, effects_.now());
  } else if (!lose_signalled_host(host, signalled.signal)) {
    end_from_outside(signalled.signal, host);
  }
}

void Job::handle(HostIndex host, Finished /*finished*/) {
  hosts_[host].link = Link::kFinished;
  if (hosts_[host].running_ranks > 0 && !outcome_.cause && !hosts_[host].is_let_go) {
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
  std::optional<Arrangement> arrangement = startup_->arrangement();
  if (!arrangement) return;
  alarms_.erase(Alarm::kStart);
  alarms_.erase(Alarm::kStatus);
  effects_.status("");
  if (outcome_.cause || alarms_.contains(Alarm::kRestart)) return;
  if (is_restarting()) forget_attempt();
  arrangement->generation = restarts_.count();
  effects_.prepare_for_workers(*arrangement);
  store_ = rendezvous::Store(arrangement->host_of_rank.size());

  for (const HostIndex host : arrangement->host_of_rank) {
    outcome_.ranks.push_back({host});
    ++hosts_[host].running_ranks;
  }
  const Starts starts = make_starts(plan_, *arrangement);
  for (const HostIndex host : restarts_.lineup()) {
    if (starts.contains(host)) {
      effects_.send(host, starts.at(host));
    } else if (!plan_.keeps_agents()) {
      effects_.send(host, Stop{SIGTERM});
    }
  }
  attempt_began_ = last_output_ = effects_.now();
  if (plan_.options.idle_timeout) set_alarm(Alarm::kIdle, *plan_.options.idle_timeout);
}

void Job::seek_verdict() {
  if (outcome_.cause) return;
  std::optional<Cause> cause = verdict_->cause(effects_.now());
  if (!cause) {
    if (const auto deadline = verdict_->deadline()) alarms_[Alarm::kVerdict] = *deadline;
  } else if (cause->kind == Cause::Kind::kSignal) {
    // The others have had the same warning, and may be saving. Another signal could spoil that.
    settle(std::move(*cause));
    if (elastic_) release();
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

}  // namespace ringrun::launcher
