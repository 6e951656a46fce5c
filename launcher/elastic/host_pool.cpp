#include "launcher/elastic/host_pool.hpp"

#include <algorithm>
#include <cmath>

#include "common/error.hpp"
#include "common/phrases.hpp"

namespace ringrun::launcher {
namespace {

constexpr Clock::time_point kNever = Clock::time_point::max();
// One garbled listing must not cost the job its workers.
constexpr uint32_t kListingsToLeave = 2;

}  // namespace

HostPool::HostPool(const Plan& plan, Effects& effects, Fleet& fleet)
    : plan_(plan),
      effects_(effects),
      fleet_(fleet),
      jitter_(std::hash<std::string>()(to_hex(plan.secret))) {
  for (const PlannedHost& host : plan.spares) entries_.push_back({host});
}

bool HostPool::is_listed(const Entry& entry) { return entry.missed_listings < kListingsToLeave; }

uint32_t HostPool::slots_of(const Entry& entry) {
  if (!is_listed(entry)) return 0;
  if (!entry.planned.slots.per_gpu) return entry.planned.slots.count;
  return entry.stage == Stage::kLoggingIn ? 1 : entry.survey.gpus;
}

void HostPool::on_listed(const std::vector<Host>& hosts) {
  std::map<std::string_view, Entry*> known;
  for (Entry& entry : entries_) {
    entry.missed_listings = std::min(entry.missed_listings + 1, kListingsToLeave);
    known.emplace(entry.planned.name, &entry);
  }
  for (const Host& host : hosts) {
    const auto found = known.find(host.name);
    Entry& entry = found != known.end() ? *found->second : entries_.emplace_back();
    entry.planned = plan_host(plan_, host);
    entry.missed_listings = 0;
  }
}

void HostPool::on_survey(HostIndex host, const Survey& survey) {
  const auto found = logged_in_.find(host);
  if (found == logged_in_.end() || found->second->stage != Stage::kLoggingIn) return;
  found->second->survey = survey;
  found->second->stage = Stage::kSurveyed;
  try {
    slots_on(plan_.hosts[host], survey);
  } catch (const Error& error) {
    on_failure(host, {.message = error.what(), .host = host});
  }
}

void HostPool::on_routes(HostIndex host, const Routes& routes) {
  const auto found = logged_in_.find(host);
  if (found == logged_in_.end() || !std::exchange(found->second->owes_routes, false)) return;
  if (!probe_) return;
  try {
    probe_->on_routes(host, routes);
  } catch (const Error& error) {
    return blame_for_probe(error.what());
  }
  end_probe();
}

bool HostPool::on_failure(HostIndex host, const Cause& cause) {
  const auto found = logged_in_.find(host);
  if (found == logged_in_.end()) return false;
  Entry& entry = *found->second;
  effects_.notice(cause.message);
  last_failure_ = cause;
  begin_rest(entry);
  let_go(entry);
  return true;
}

void HostPool::rest(HostIndex host) { begin_rest(*logged_in_.at(host)); }

void HostPool::begin_rest(Entry& entry) {
  const std::optional<Options::Cooldown>& range = plan_.options.cooldown;
  entry.rests_until = kNever;
  if (!range) return;
  const double factor = std::exp2(++entry.rests) + std::uniform_real_distribution()(jitter_);
  const auto time = std::min<std::chrono::duration<double>>(range->low * factor, range->high);
  entry.rests_until = effects_.now() + std::chrono::duration_cast<Duration>(time);
}

void HostPool::let_go(Entry& entry) {
  if (std::find(ring_.begin(), ring_.end(), entry.index) != ring_.end()) probe_.reset();
  logged_in_.erase(entry.index);
  entry.stage = Stage::kIdle;
  entry.owes_routes = false;
  fleet_.let_go(entry.index);
}

void HostPool::review(uint32_t wanted_slots, const Loads& loads) {
  const Clock::time_point now = effects_.now();
  for (Entry& entry : entries_) {
    if (entry.rests_until <= now) entry.rests_until.reset();
    if (entry.stage == Stage::kIdle) continue;
    if (!is_listed(entry) && !loads.contains(entry.index)) {
      let_go(entry);
    } else if (entry.stage == Stage::kLoggingIn && entry.login_deadline <= now) {
      on_failure(entry.index,
                 {.message = formatted("{} did not log in within the --start-timeout of {}",
                                       entry.planned.name, in_seconds(plan_.options.start_timeout)),
                  .host = entry.index,
                  .evidence = effects_.login_messages(entry.index)});
    }
  }
  // Its rest is forgotten with it, since a name that comes back may be a new machine.
  entries_.remove_if(
      [](const Entry& entry) { return !is_listed(entry) && entry.stage == Stage::kIdle; });
  log_in(wanted_slots, loads);
  begin_probe();
}

void HostPool::log_in(uint32_t wanted_slots, const Loads& loads) {
  uint64_t slots = 0;
  for (const auto& [host, entry] : logged_in_) {
    const uint32_t load = loads.contains(host) ? loads.at(host) : 0;
    slots += entry->rests_until ? std::min(load, slots_of(*entry)) : slots_of(*entry);
  }
  for (Entry& entry : entries_) {
    if (slots >= wanted_slots) return;
    if (entry.stage != Stage::kIdle || entry.rests_until || entry.missed_listings > 0) continue;
    entry.stage = Stage::kLoggingIn;
    entry.index = fleet_.enlist(entry.planned);
    entry.login_deadline = effects_.now() + plan_.options.start_timeout;
    logged_in_.emplace(entry.index, &entry);
    slots += slots_of(entry);
  }
}

void HostPool::begin_probe() {
  // An answer to an earlier probe could be taken for one to this.
  if (probe_ || std::any_of(entries_.begin(), entries_.end(),
                            [](const Entry& entry) { return entry.owes_routes; })) {
    return;
  }
  std::optional<HostIndex> anchor;
  ring_.clear();
  for (const Entry& entry : entries_) {
    if (entry.stage == Stage::kSurveyed) ring_.push_back(entry.index);
    if (entry.stage == Stage::kReady && !anchor) anchor = entry.index;
  }
  if (ring_.empty()) return;
  if (anchor) ring_.insert(ring_.begin(), *anchor);

  findings_ = {};
  probe_.emplace(plan_, effects_, findings_, ring_, std::nullopt);
  for (const HostIndex host : ring_) probe_->on_survey(host, logged_in_.at(host)->survey);
  for (const HostIndex host : ring_)
    logged_in_.at(host)->owes_routes = probe_->is_waiting_for(host);
  end_probe();
}

void HostPool::end_probe() {
  const std::optional<Arrangement>& found = probe_.value().arrangement();
  if (!found) return;
  for (uint32_t rank = 0; rank < found->host_of_rank.size(); ++rank) {
    const HostIndex host = found->host_of_rank[rank];
    Entry& entry = *logged_in_.at(host);
    const Arrangement::Site& site = found->sites.at(host);
    // A machine that was alone has had only its loopback address.
    const bool is_shared = found->layout.machines.size() > 1;
    Route& route = routes_[entry.survey.machine];
    if (route.machine.addresses.empty() || (is_shared && route.machine.addresses[0] == kLoopback)) {
      route.machine = found->layout.machines[found->layout.machine_of_rank[rank]];
      // NCCL would keep to the loopback interface after other machines have come.
      route.interface = is_shared || !plan_.may_span_hosts() ? site.interface : "";
    }
    entry.rendezvous = site.rendezvous;
    entry.stage = Stage::kReady;
  }
  probe_.reset();
}

// Either end of a failed call may be at fault. A host that is ready has passed before.
void HostPool::blame_for_probe(const std::string& error) {
  const HostIndex caller = findings_.probe_faults.begin()->first;
  const HostIndex called = probe_.value().peer_of(caller).value();
  const HostIndex culprit = logged_in_.at(called)->stage == Stage::kReady ? caller : called;
  on_failure(culprit, {.message = formatted("cannot use {}: {}", plan_.hosts[culprit].name, error),
                       .host = culprit});
}

Clock::time_point HostPool::deadline() const {
  Clock::time_point earliest = kNever;
  for (const Entry& entry : entries_) {
    earliest = std::min(earliest, entry.rests_until.value_or(kNever));
    if (entry.stage == Stage::kLoggingIn) earliest = std::min(earliest, entry.login_deadline);
  }
  return earliest;
}

std::vector<HostPool::Place> HostPool::places() const {
  std::vector<Place> places;
  for (const Entry& entry : entries_) {
    if (entry.stage != Stage::kReady) continue;
    places.push_back({entry.index, slots_of(entry), !entry.rests_until});
  }
  return places;
}

std::vector<std::string> HostPool::pending() const {
  std::vector<std::string> names;
  for (const auto& [host, entry] : logged_in_) {
    if (entry->stage != Stage::kReady) names.push_back(entry->planned.name);
  }
  return names;
}

bool HostPool::may_grow() const { return plan_.options.discovery_script || deadline() != kNever; }

Arrangement HostPool::arrange(std::vector<HostIndex> host_of_rank) const {
  Arrangement arrangement{.host_of_rank = std::move(host_of_rank)};
  rendezvous::Layout& layout = arrangement.layout;
  std::map<std::string_view, uint32_t> machines;
  for (const HostIndex host : arrangement.host_of_rank) {
    const Entry& entry = *logged_in_.at(host);
    const Route& route = routes_.at(entry.survey.machine);
    const auto [machine, is_new] = machines.try_emplace(entry.survey.machine, machines.size());
    if (is_new) layout.machines.push_back({entry.planned.name, route.machine.addresses});
    layout.machine_of_rank.push_back(machine->second);
    arrangement.sites.try_emplace(host, Arrangement::Site{entry.rendezvous, route.interface});
  }
  arrangement.master = {layout.machines[0].addresses[0],
                        logged_in_.at(arrangement.host_of_rank[0])->survey.master_port};
  return arrangement;
}

}  // namespace ringrun::launcher
