// The part of Elastic that hears of events, and decides whether the job can outlive a failure.
#include "launcher/elastic/elastic.hpp"

#include <algorithm>
#include <csignal>

#include "common/error.hpp"
#include "common/phrases.hpp"
#include "launcher/job/verdict.hpp"

namespace ringrun::launcher {

Elastic::Elastic(const Plan& plan, Effects& effects, Fleet& fleet, Outcome& outcome)
    : plan_(plan),
      options_(plan.options),
      effects_(effects),
      fleet_(fleet),
      outcome_(outcome),
      pool_(plan, effects, fleet),
      review_due_(effects.now()) {}

void Elastic::on_listed(const std::vector<Host>& hosts) {
  if (!is_pinned_) pool_.on_listed(hosts);
  review_soon();
}

void Elastic::on_survey(HostIndex host, const Survey& survey) {
  pool_.on_survey(host, survey);
  review_soon();
}

void Elastic::on_routes(HostIndex host, const Routes& routes) {
  pool_.on_routes(host, routes);
  review_soon();
}

void Elastic::on_host_failure(HostIndex host, const Cause& cause) {
  if (!pool_.on_failure(host, cause)) return;
  if (undrained_) undrained_->erase(host);
  for (Worker* worker : crew_.living([&](const Worker& each) { return each.host == host; })) {
    if (worker->is_member && worker->is_active()) note_failure(*worker, cause);
    if (worker->is_member) effects_.announce_exit(worker->rank);
    crew_.remove(*worker);
  }
  review_soon();
}

void Elastic::on_drained(HostIndex host) {
  if (undrained_) undrained_->erase(host);
  review_soon();
}

std::optional<Exited> Elastic::on_exit(HostIndex host, Exited exit) {
  Worker* worker = crew_.find(exit.rank);
  if (worker == nullptr || worker->host != host) {
    throw Error("the agent on {} reports a worker that is not its own", plan_.hosts[host].name);
  }
  if (worker->stage == Stage::kGone) return std::nullopt;
  const bool matters = worker->is_active() && !outcome_.cause;
  const int status = exit.termination.shell_status();
  exit.rank = worker->rank;
  crew_.remove(*worker);
  review_soon();

  if (!worker->is_member) {
    effects_.finish_lines(worker->rank);
    if (!matters) return std::nullopt;
    const Cause cause{.kind = Cause::Kind::kRank,
                      .status = status != 0 ? status : 1,
                      .message = formatted("{} {}", name_of(*worker), describe(exit.termination)),
                      .host = host,
                      .evidence = exit.last_errors};
    effects_.notice(cause.message);
    note_strike(*worker, cause);
    return std::nullopt;
  }
  if (matters && status == 0 && finisher_ == nullptr) finisher_ = worker;
  if (matters && status != 0) {
    const Cause cause = Verdict(plan_, outcome_.ranks).cause_for(exit);
    if (finisher_ == nullptr && !is_pinned_) effects_.notice(cause.message);
    note_failure(*worker, cause);
    note_strike(*worker, cause);
  }
  return exit;
}

void Elastic::on_application(WorkerId id) {
  Worker* worker = crew_.find(id);
  if (worker == nullptr || !worker->is_active()) return effects_.dismiss(id);
  worker->stage = Stage::kWaiting;
  worker->apply_by.reset();
  has_applicants_ = true;
  review_soon();
}

void Elastic::on_commit(WorkerId id, uint64_t commit) {
  Worker* worker = crew_.find(id);
  if (worker == nullptr) return;
  // The first may mean that the state is lost already, or that a courier can go.
  if (!worker->commit) review_soon();
  if (worker->commit && commit > *worker->commit) worker->has_made_progress = true;
  worker->commit = commit;
  if (commit_ >= commit) return;
  commit_ = commit;
  last_strike_.reset();
}

void Elastic::on_blame(uint32_t rank, const std::string& stall) {
  Worker& culprit = *members_.at(rank);
  if (!failure_) suspect_ = &culprit;
  if (stall.empty() || !culprit.is_active() || outcome_.cause) return;
  const Cause cause{Cause::Kind::kRank, 1, stall, culprit.host, rank};
  effects_.notice(stall);
  end(culprit, SIGKILL);
  // Not note_failure(): the server is about to abort the collectives itself.
  if (!failure_) failure_ = cause;
  note_strike(culprit, cause);
}

void Elastic::pin() {
  if (is_pinned_) return;
  constexpr std::string_view kReason =
      "the ranks meet through MPI or Gloo's store, which cannot follow a change of ranks";
  if (crew_.started() > members_.size() || generation_ > 0) {
    throw Error("{}, and this job's have changed. Drop the elastic flags, or add --no-mpi",
                kReason);
  }
  is_pinned_ = true;
  effects_.notice(formatted(
      "{}, so this job keeps its size and ends at the first failure; --max-restarts would start it "
      "again",
      kReason));
  review_soon();
}

std::optional<uint32_t> Elastic::rank_of(WorkerId id) const {
  const uint32_t rank = label_of(id);
  return rank < members_.size() && members_[rank]->id == id ? std::optional(rank) : std::nullopt;
}

// The first failure to be reported may be a consequence of the suspect's.
void Elastic::note_failure(const Worker& worker, const Cause& cause) {
  if (!failure_ || &worker == suspect_) failure_ = cause;
  effects_.abort_collectives(cause.message);
}

// Workers that fail side by side count as one strike.
void Elastic::note_strike(const Worker& worker, const Cause& cause) {
  uint32_t& strikes = strikes_[worker.host];
  strikes = worker.has_made_progress ? 0 : std::max(strikes, worker.strikes + 1);
  if (strikes < kMostStrikes) return;
  strikes = 0;
  last_strike_ = cause;
  pool_.rest(worker.host);
  effects_.notice(formatted("{} gets no new workers{}, as {} in a row have failed there",
                            plan_.hosts[worker.host].name, options_.cooldown ? " for a while" : "",
                            kMostStrikes));
}

// A signal of 0 lets it exit by itself.
void Elastic::end(Worker& worker, int signal) {
  if (signal == 0) {
    effects_.dismiss(worker.id);
  } else {
    effects_.send(worker.host, EndWorker{worker.id, signal});
  }
  worker.stage = Stage::kEnding;
  worker.kill_at.reset();
  if (signal != SIGKILL) worker.kill_at = effects_.now() + options_.grace_period;
  review_soon();
}

void Elastic::expel(Worker& worker, std::string_view deed) {
  Cause cause{Cause::Kind::kRank, 1,
              formatted("{} did not {} within {}", name_of(worker), deed, in_seconds(patience())),
              worker.host};
  effects_.notice(cause.message);
  if (worker.is_member) {
    cause.rank = worker.rank;
    note_failure(worker, cause);
  }
  note_strike(worker, cause);
  end(worker, SIGKILL);
}

void Elastic::kill_the_overdue() {
  for (Worker* worker : crew_.living()) {
    if (worker->apply_by && worker->is_active()) {
      review_by(*worker->apply_by);
      if (*worker->apply_by <= effects_.now()) expel(*worker, "call ringrun_init");
    }
    if (!worker->kill_at) continue;
    review_by(*worker->kill_at);
    if (*worker->kill_at <= effects_.now()) end(*worker, SIGKILL);
  }
}

void Elastic::review() {
  review_due_ = Clock::time_point::max();
  if (outcome_.cause) return;
  kill_the_overdue();
  if (is_done_) return;
  if (finisher_ != nullptr) return finish();
  if (!members_.empty() && !can_go_on()) return;

  pool_.review(is_pinned_ ? 0 : options_.most_ranks(), crew_.loads());
  review_by(pool_.deadline());
  if (members_.empty()) return found();

  crew_.fit_to(pool_.places(), options_.most_ranks());
  for (Worker* worker : crew_.living(&Worker::is_active)) {
    if (worker->is_leaving && !worker->is_member) end(*worker, SIGTERM);
  }
  const Team survivors =
      crew_.living([](const Worker& worker) { return worker.is_member && worker.is_active(); });
  Team late = survivors;
  std::erase_if(late, [](const Worker* worker) { return worker->stage == Stage::kWaiting; });
  if (late.empty()) return regroup();
  if (failure_ || late.size() < survivors.size()) return await_members(late);
  if (!has_admitted_ || is_pinned_) return;
  hire();
  consider_resize();
}

bool Elastic::can_go_on() {
  const auto any = [this](auto condition) {
    return !crew_.living([&](const Worker& each) { return each.is_active() && condition(each); })
                .empty();
  };
  // Until a member has applied, word of its first commit may still be on the way.
  const auto may_hold_state = [](const Worker& worker) {
    return worker.commit || (worker.is_member && worker.stage == Stage::kBusy);
  };
  if (commit_ && !any(may_hold_state)) {
    give_up("no worker that holds the job's state is left", failure_);
  } else if (!any([](const Worker& worker) { return worker.is_member; })) {
    give_up("no rank is left to rejoin", failure_);
  } else if (is_pinned_ && failure_) {
    fleet_.fail(*failure_);
  }
  return !outcome_.cause;
}

// Once a rank has done its work, nobody can rejoin it.
void Elastic::finish() {
  awaited_.clear();
  bool has_members = false;
  bool has_applicant = false;
  for (Worker* worker : crew_.living(&Worker::is_active)) {
    if (!worker->is_member) end(*worker, SIGTERM);
    has_members |= worker->is_member;
    has_applicant |= worker->is_member && worker->stage == Stage::kWaiting;
  }
  const std::string desertion =
      formatted("{} exited with status 0 while others still needed it", name_of(*finisher_));
  if (failure_) {
    if (suspect_ == finisher_) failure_->message = desertion + ", so " + failure_->message;
    fleet_.fail(*failure_);
  } else if (has_applicant) {
    fleet_.fail({Cause::Kind::kRank, 1, desertion, finisher_->host, finisher_->rank});
  } else if (!has_members) {
    is_done_ = true;
    fleet_.release();
  }
}

void Elastic::give_up(const std::string& reason, const std::optional<Cause>& cause) {
  Cause last = cause.value_or(Cause{});
  last.message = cause ? formatted("{}; {}", cause->message, reason) : reason;
  fleet_.fail(std::move(last));
}

std::string Elastic::name_of(const Worker& worker) const {
  const std::string& host = plan_.hosts[worker.host].name;
  return worker.is_member ? formatted("rank {} on {}", worker.rank, host)
                          : formatted("a new worker on {}", host);
}

}  // namespace ringrun::launcher
