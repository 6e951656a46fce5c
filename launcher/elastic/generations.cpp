// The part of Elastic that starts workers and forms them into generations.
#include <algorithm>
#include <csignal>

#include "common/format.hpp"
#include "common/phrases.hpp"
#include "launcher/elastic/elastic.hpp"
#include "launcher/job/placement.hpp"

namespace ringrun::launcher {
namespace {

using namespace std::chrono_literals;

constexpr uint32_t kMostFruitlessResets = 3;
constexpr uint32_t kMostDoubtfulResets = 25;
constexpr Duration kQuietWait = 3s;
// Newcomers that are ready at about the same time share one reset.
constexpr Duration kWaitForCompany = 1s;
// A prefix is not worth waiting for an agent that may be frozen.
constexpr Duration kWaitForOutput = 1s;

std::vector<HostIndex> hosts_of(const Team& team) {
  std::vector<HostIndex> hosts;
  for (const Worker* worker : team) hosts.push_back(worker->host);
  return hosts;
}

bool stays(const Worker& worker) { return worker.is_active() && !worker.is_leaving; }
bool is_ready(const Worker& worker) {
  return stays(worker) && worker.stage == Worker::Stage::kWaiting;
}

}  // namespace

// Starts the wait, or goes on with it. The user hears of a long one.
bool Elastic::has_waited(Wait wait, Duration limit, const std::string& for_what) {
  const Clock::time_point now = effects_.now();
  if (std::exchange(wait_, wait) != wait) {
    waiting_since_ = now;
    has_told_of_wait_ = false;
  }
  awaited_ = for_what.empty() ? "" : "waiting for " + for_what;
  if (now >= waiting_since_ + limit) return true;
  review_by(waiting_since_ + limit);
  if (has_told_of_wait_ || awaited_.empty()) return false;
  has_told_of_wait_ = now >= waiting_since_ + kQuietWait;
  if (has_told_of_wait_) {
    effects_.notice(awaited_);
  } else {
    review_by(waiting_since_ + kQuietWait);
  }
  return false;
}

// A short --elastic-timeout is meant for hosts, and must not cut a program's start-up short.
Duration Elastic::patience() const { return options_.elastic_timeout + options_.start_timeout; }

void Elastic::found() {
  // Each login has a deadline of its own, but hosts that fail theirs may take turns for ever.
  const auto pending = pool_.pending();
  if (!pending.empty() && !has_waited(Wait::kSlots, patience(), abridged(pending) + " to be ready"))
    return;
  const std::vector<HostPool::Place> places = pool_.places();
  std::vector<uint32_t> slots;
  uint64_t total = 0;
  for (const HostPool::Place& place : places) total += slots.emplace_back(place.slots);
  const std::optional<Cause>& failure = pool_.last_failure();
  if (failure && total == 0) return give_up("no host is left to start on", failure);
  const uint32_t needed =
      failure ? options_.fewest_ranks() : options_.rank_count.value_or(options_.fewest_ranks());
  if (total < needed) {
    const std::string lack = formatted("{} slots to start, with {} so far", needed, total);
    if (!pool_.may_grow()) {
      give_up(formatted("the job needs {} slots, but has only {}", needed, total), failure);
    } else if (has_waited(Wait::kSlots, options_.elastic_timeout, lack)) {
      give_up(formatted("the job waited for its --elastic-timeout of {} for {}",
                        in_seconds(options_.elastic_timeout), lack),
              failure);
    }
    return;
  }

  Team founders;
  const uint32_t size = std::min<uint64_t>(total, options_.most_ranks());
  for (const HostIndex index : place_ranks(slots, size)) {
    const HostIndex host = places[index].host;
    founders.push_back(&crew_.add(host, pool_.machine_of(host)));
    founders.back()->is_member = true;
  }
  const Arrangement arrangement = pool_.arrange(hosts_of(founders));
  install(founders, arrangement);
  size_to_refill_ = size;
  for (const auto& [host, start] : make_starts(plan_, arrangement)) effects_.send(host, start);
}

void Elastic::hire() {
  const size_t most = options_.most_ranks();
  size_t size = crew_.living(stays).size();
  HostPool::Loads loads = crew_.loads();
  Team hired;
  for (const HostPool::Place& place : pool_.places()) {
    for (uint32_t load = loads[place.host];
         place.takes_workers && load < place.slots && size < most; ++load, ++size) {
      hired.push_back(&crew_.add(place.host, pool_.machine_of(place.host)));
      hired.back()->strikes = strikes_[place.host];
      hired.back()->apply_by = effects_.now() + patience();
    }
  }
  if (hired.empty()) return;
  review_by(effects_.now() + patience());

  // Their variables tell of the job as it will be if nothing else changes.
  const Team expected = crew_.living(stays);
  std::vector<LateWorker> late;
  for (size_t index = 0; index < hired.size(); ++index) {
    const Worker& worker = *hired[index];
    effects_.verbose(formatted("starting {}", name_of(worker)));
    late.push_back({worker.id, worker.rank, worker.slot, expected.size() - hired.size() + index});
  }
  effects_.extend_logs(crew_.living().size());
  for (const auto& [host, start] :
       make_late_starts(plan_, pool_.arrange(hosts_of(expected)), late)) {
    effects_.send(host, start);
  }
}

void Elastic::consider_resize() {
  if (wants_resize_) return;
  Worker* courier = crew_.find_courier();
  const bool has_leaver = std::any_of(members_.begin(), members_.end(), [&](const Worker* member) {
    return member->is_leaving && member != courier;
  });
  // A courier that is alone needs an heir, even if that is one more than --max-np.
  const bool has_room = members_.size() < options_.most_ranks() || members_ == Team{courier};
  const bool can_grow = has_room && !crew_.living(is_ready).empty();
  if (!has_leaver && !can_grow) {
    wait_ = Wait::kNothing;
    return;
  }
  const bool more_are_coming = !crew_
                                    .living([](const Worker& worker) {
                                      return !worker.is_member && worker.stage == Stage::kBusy;
                                    })
                                    .empty();
  if (!has_leaver && more_are_coming && !has_waited(Wait::kCompany, kWaitForCompany, "")) return;
  wants_resize_ = true;
  effects_.request_resize();
}

void Elastic::await_members(const Team& late) {
  std::vector<std::string> names;
  for (const Worker* worker : late) names.push_back(name_of(*worker));
  const char* deed = has_admitted_ ? "rejoin" : "call ringrun_init";
  const Duration limit = has_applicants_ ? patience() : options_.start_timeout;
  // Nobody need be told that a job's first ranks take their time.
  const bool is_news = has_admitted_ || failure_;
  if (!has_waited(Wait::kMembers, limit,
                  is_news ? formatted("{} to {}", abridged(names), deed) : "")) {
    return;
  }
  if (!has_applicants_) return give_up("no other rank has called ringrun_init", failure_);
  for (Worker* worker : late) expel(*worker, deed);
}

// Every member that is left waits for the next generation.
void Elastic::regroup() {
  Worker* courier = crew_.find_courier();
  Team members = crew_.living(is_ready);
  // With no state to pass on, one member still has to wait for those that take over.
  if (courier == nullptr && std::none_of(members.begin(), members.end(),
                                         [](const Worker* worker) { return worker->is_member; })) {
    courier =
        crew_.living([](const Worker& each) { return each.is_member && each.is_active(); })[0];
  }
  for (Worker* worker : crew_.living(&Worker::is_active)) {
    if (!worker->is_leaving || worker == courier) continue;
    effects_.verbose(formatted("{} leaves, as its slot is no longer listed", name_of(*worker)));
    end(*worker, 0);
  }
  if (members.size() < options_.fewest_ranks()) {
    if (!is_pinned_) hire();
    return await_slots(members.size());
  }
  if (courier != nullptr && commit_) {
    if (members.size() > 1 && members.size() == options_.max_ranks) members.pop_back();
    members.push_back(courier);
  }

  const bool is_first = !has_admitted_ && members == members_;
  if (!is_first && !(has_all_output(members) && count_reset(members))) return;
  if (courier != nullptr && !commit_) end(*courier, 0);
  if (is_first) {
    admit(rendezvous::positions(pool_.arrange(hosts_of(members)).layout.machine_of_rank));
  } else {
    begin_generation(std::move(members));
  }
}

void Elastic::await_slots(size_t ready) {
  const uint32_t fewest = options_.fewest_ranks();
  const std::string lack = formatted("{} of the {} ranks of --min-np", fewest - ready, fewest);
  const std::optional<Cause>& cause = failure_ ? failure_ : pool_.last_failure();
  // A worker that is ending makes room for a new one.
  const size_t expected =
      crew_.living([](const Worker& worker) { return !worker.is_leaving; }).size();
  if (expected >= fewest || !pool_.pending().empty()) {
    // A host's new workers may each take their time, and one that was killed may never exit.
    const Duration limit = patience() * (expected >= fewest ? kMostStrikes + 1 : 1);
    if (has_waited(Wait::kSlots, limit, lack + " to start")) {
      give_up(formatted("{} did not start within {}", lack, in_seconds(limit)), cause);
    }
  } else if (last_strike_) {
    give_up("workers keep failing with no new commit, and too few are left for --min-np",
            last_strike_);
  } else if (!pool_.may_grow()) {
    give_up(formatted("there are no slots for {}", lack), cause);
  } else if (has_waited(Wait::kSlots, options_.elastic_timeout, "slots for " + lack)) {
    give_up(formatted("there were no slots for {} within the --elastic-timeout of {}", lack,
                      in_seconds(options_.elastic_timeout)),
            cause);
  }
}

// What the workers have printed under their old ranks must be in before they get new ones.
bool Elastic::has_all_output(const Team& members) {
  if (!undrained_) {
    const std::vector<HostIndex> hosts = hosts_of(members);
    undrained_.emplace(hosts.begin(), hosts.end());
    for (const HostIndex host : *undrained_) effects_.send(host, Drain{});
  }
  return undrained_->empty() || has_waited(Wait::kOutput, kWaitForOutput, "");
}

// Returns false if the job has had enough resets.
bool Elastic::count_reset(const Team& members) {
  const bool is_planned = wants_resize_ && !failure_;
  if (!is_planned) {
    fruitless_resets_ = commit_ > commit_at_reset_ ? 0 : fruitless_resets_ + 1;
    // A loop that commits before its step first commits the restored state again.
    const bool has_gained = commit_ && (!commit_at_reset_ || *commit_ > *commit_at_reset_ + 1);
    doubtful_resets_ = has_gained ? 0 : doubtful_resets_ + 1;
    commit_at_reset_ = commit_;
  }
  // Taking in a replacement only completes the reset that its predecessor caused.
  const bool is_refill =
      is_planned && members.size() <= size_to_refill_ &&
      std::none_of(members_.begin(), members_.end(), [](Worker* each) { return each->is_leaving; });
  if (is_planned && !is_refill) size_to_refill_ = members.size();
  if (has_admitted_ && !is_refill) ++resets_;

  if (fruitless_resets_ > kMostFruitlessResets) {
    give_up(formatted("the job has been reset {} times with no new commit", kMostFruitlessResets),
            failure_);
  } else if (doubtful_resets_ > kMostDoubtfulResets) {
    give_up(formatted("the job has been reset {} times with one commit at most in between",
                      kMostDoubtfulResets),
            failure_);
  } else if (options_.reset_limit && resets_ > *options_.reset_limit) {
    give_up(formatted("another reset would exceed the --reset-limit of {}", *options_.reset_limit),
            failure_);
  }
  return !outcome_.cause;
}

void Elastic::begin_generation(Team members) {
  const size_t old_size = members_.size();
  outcome_.earlier.push_back({failure_, std::move(outcome_.ranks)});
  const std::vector<rendezvous::Position> positions = crew_.seat(members);
  Arrangement arrangement = pool_.arrange(hosts_of(members));
  arrangement.generation = ++generation_;
  const std::string news =
      formatted("generation {} has {}", generation_, counted(members.size(), "rank"));
  if (failure_ || wants_resize_) {
    effects_.notice(old_size == members.size() ? news : formatted("{}, after {}", news, old_size));
  } else {
    effects_.verbose(news);
  }
  install(members, arrangement);
  admit(positions);
}

void Elastic::install(const Team& members, const Arrangement& arrangement) {
  members_ = members;
  failure_.reset();
  suspect_ = nullptr;
  wants_resize_ = false;
  undrained_.reset();
  wait_ = Wait::kNothing;
  awaited_.clear();
  outcome_.ranks.clear();
  for (const Worker* member : members) outcome_.ranks.push_back({member->host});
  effects_.prepare_for_workers(arrangement);
}

void Elastic::admit(const std::vector<rendezvous::Position>& positions) {
  has_admitted_ = true;
  wait_ = Wait::kNothing;
  for (Worker* member : members_) {
    member->stage = Stage::kBusy;
    effects_.admit(member->id, {generation_, member->rank, positions[member->rank]});
  }
  review_soon();
}

}  // namespace ringrun::launcher
