#include "launcher/elastic/crew.hpp"

#include <algorithm>
#include <tuple>

namespace ringrun::launcher {
namespace {

uint32_t take_lowest(std::set<uint32_t>& used) {
  // Most often there is no gap.
  const bool is_dense = used.empty() || *used.rbegin() + 1 == used.size();
  uint32_t number = is_dense ? used.size() : 0;
  while (used.contains(number)) ++number;
  used.insert(number);
  return number;
}

template <class Key>
void sort_by(Team& team, Key key) {
  std::sort(team.begin(), team.end(),
            [&](const Worker* a, const Worker* b) { return key(*a) < key(*b); });
}

// Those that hold the state, then the other survivors, then newcomers.
auto seniority(const Worker& worker) {
  return std::tuple(!worker.commit, !worker.is_member, worker.rank);
}

}  // namespace

Worker& Crew::add(HostIndex host, const std::string& machine) {
  const auto id = static_cast<WorkerId>(all_.size());
  living_.insert(id);
  return all_.emplace_back(
      Worker{id, host, machine, take_lowest(slots_in_use_[machine]), take_lowest(ranks_in_use_)});
}

void Crew::remove(Worker& worker) {
  worker.stage = Worker::Stage::kGone;
  living_.erase(worker.id);
  ranks_in_use_.erase(worker.rank);
  slots_in_use_[worker.machine].erase(worker.slot);
}

Worker* Crew::find(WorkerId id) { return id < all_.size() ? &all_[id] : nullptr; }

Team Crew::living(const std::function<bool(const Worker&)>& condition) {
  Team found;
  for (const WorkerId id : living_) {
    if (!condition || condition(all_[id])) found.push_back(&all_[id]);
  }
  return found;
}

HostPool::Loads Crew::loads() const {
  HostPool::Loads loads;
  for (const WorkerId id : living_) ++loads[all_[id].host];
  return loads;
}

void Crew::fit_to(const std::vector<HostPool::Place>& places, uint32_t most) {
  std::map<HostIndex, uint32_t> free;
  for (const HostPool::Place& place : places) free[place.host] = place.slots;
  Team active = living(&Worker::is_active);
  sort_by(active, [](const Worker& worker) {
    return std::tuple(!worker.is_member, worker.slot, worker.id);
  });
  for (Worker* worker : active) {
    worker->is_leaving = free[worker->host] == 0 || most == 0;
    if (worker->is_leaving) continue;
    --free[worker->host];
    --most;
  }
}

Worker* Crew::find_courier() {
  const Team holders =
      living([](const Worker& worker) { return worker.is_active() && worker.commit; });
  const auto best = std::max_element(holders.begin(), holders.end(), [](Worker* a, Worker* b) {
    return std::pair(a->commit, !a->is_leaving) < std::pair(b->commit, !b->is_leaving);
  });
  if (best == holders.end() || !(*best)->is_leaving) return nullptr;
  // While the members work, their commit numbers are heard of late and at different times.
  const bool has_heir = std::any_of(holders.begin(), holders.end(), [](const Worker* holder) {
    return !holder->is_leaving && holder->stage == Worker::Stage::kBusy;
  });
  return has_heir ? nullptr : *best;
}

std::vector<rendezvous::Position> Crew::seat(Team& members) {
  // A machine's ranks stay together, and the machines go by their most senior workers.
  sort_by(members, seniority);
  std::map<std::string_view, uint32_t> machines;
  for (const Worker* worker : members) machines.try_emplace(worker->machine, machines.size());
  sort_by(members, [&](const Worker& worker) {
    return std::pair(machines.at(worker.machine), seniority(worker));
  });

  // Survivors keep their slots, and newcomers fill the gaps from below.
  const std::set<const Worker*> chosen(members.begin(), members.end());
  Team everyone = living();
  sort_by(everyone, [&](const Worker& worker) {
    return std::tuple(!chosen.contains(&worker), !worker.is_member, worker.slot);
  });
  slots_in_use_.clear();
  ranks_in_use_.clear();
  for (Worker* worker : members) worker->rank = take_lowest(ranks_in_use_);
  for (Worker* worker : everyone) {
    const bool was_member = std::exchange(worker->is_member, chosen.contains(worker));
    std::set<uint32_t>& slots = slots_in_use_[worker->machine];
    if (was_member && worker->is_member) {
      slots.insert(worker->slot);
    } else {
      worker->slot = take_lowest(slots);
    }
    if (!worker->is_member) worker->rank = take_lowest(ranks_in_use_);
  }

  // Local ranks go by slot, not by rank, so that a replacement gets the GPU that has become free.
  Team by_slot = members;
  sort_by(by_slot, [&](const Worker& worker) {
    return std::pair(machines.at(worker.machine), worker.slot);
  });
  std::vector<uint32_t> machine_of_rank;
  for (const Worker* worker : members) machine_of_rank.push_back(machines.at(worker->machine));
  const std::vector<rendezvous::Position> plain = rendezvous::positions(machine_of_rank);
  std::vector<rendezvous::Position> positions(members.size());
  for (size_t index = 0; index < members.size(); ++index) {
    positions[by_slot[index]->rank] = plain[index];
  }
  return positions;
}

}  // namespace ringrun::launcher
