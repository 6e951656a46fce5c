// The part of Job that stands between the agents' reports and Elastic.
#include "common/format.hpp"
#include "launcher/elastic/elastic.hpp"
#include "launcher/job/job.hpp"

namespace ringrun::launcher {

void Job::end_worker(HostIndex host, const Exited& exit) {
  // A worker that fails on a scheduler's warning is not to be replaced.
  if (const auto rank = elastic_->rank_of(exit.rank); rank && verdict_->is_warned(effects_.now())) {
    Exited ranked = exit;
    ranked.rank = *rank;
    verdict_->on_exit(ranked, effects_.now());
    seek_verdict();
  }
  const std::optional<Exited> ranked = elastic_->on_exit(host, exit);
  if (!ranked) return;
  record_exit(host, *ranked);
  ++exited_ranks_;
  if (elastic_->is_pinned()) check_for_desertion(*ranked);
  effects_.announce_exit(ranked->rank);
}

// A machine that shuts down signals its agent, and the job can go on without it. A scheduler's
// signal is meant for the whole job.
bool Job::lose_signalled_host(HostIndex host, int signal) {
  if (!elastic_ || is_stopping_ || plan_.hosts[host].carrier == Carrier::kSrun) return false;
  elastic_->on_host_failure(
      host, {.kind = Cause::Kind::kLostHost,
             .message = formatted("lost {}: its agent got {}", plan_.hosts[host].name,
                                  signal_name(signal)),
             .host = host});
  return true;
}

void Job::note_use_of_adapter() {
  if (!elastic_ || elastic_->is_pinned()) return;
  elastic_->pin();
  store_ = rendezvous::Store(outcome_.ranks.size());
}

void Job::handle(HostIndex host, Drained /*drained*/) {
  if (elastic_) elastic_->on_drained(host);
}

uint32_t Job::label_of(uint32_t worker) const {
  return elastic_ ? elastic_->label_of(worker) : worker;
}

std::optional<uint32_t> Job::rank_of(uint32_t worker) const {
  return elastic_ ? elastic_->rank_of(worker) : worker;
}

}  // namespace ringrun::launcher
