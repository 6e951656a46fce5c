#include "rendezvous/registry.hpp"

#include <algorithm>
#include <numeric>

#include "common/error.hpp"
#include "common/wire.hpp"

namespace ringrun::rendezvous {

Registry::Registry(Layout layout, uint32_t generation, Send send, BlameCallback on_blame,
                   StallCallback on_stall)
    : layout_(std::move(layout)),
      runs_(compress(layout_.machine_of_rank)),
      ranks_of_machine_(layout_.machines.size()),
      generation_(generation),
      send_(std::move(send)),
      on_blame_(std::move(on_blame)),
      on_stall_(std::move(on_stall)),
      processes_(layout_.machine_of_rank.size()) {
  for (uint32_t rank = 0; rank < processes_.size(); ++rank) {
    ranks_of_machine_[layout_.machine_of_rank[rank]].push_back(rank);
  }
}

void Registry::receive(ConnectionId connection, const FromWorker& message) {
  try {
    std::visit([&](const auto& body) { handle(connection, body); }, message);
  } catch (const Error& error) {
    send_(connection, Abort{error.what()});
  }
}

void Registry::disconnect(ConnectionId connection) {
  const auto entry = seats_.extract(connection);
  if (!entry) return;
  const Seat& seat = entry.mapped();
  Round& round = rounds_.at(seat.round);
  processes_[seat.rank].connected = false;
  round.members[seat.rank].connection.reset();
  depart(round, seat.rank);
  if (round.survey && round.survey->asker.connection == connection) round.survey.reset();
  if (round.departures == round.members.size() &&
      std::none_of(round.members.begin(), round.members.end(),
                   [](const Member& member) { return member.connection.has_value(); })) {
    rounds_.erase(seat.round);
  }
}

std::optional<uint32_t> Registry::rank_of(ConnectionId connection) const {
  const auto found = seats_.find(connection);
  return found == seats_.end() ? std::nullopt : std::optional(found->second.rank);
}

void Registry::rank_exited(uint32_t rank) {
  processes_[rank].exited = true;
  for (auto& [number, round] : rounds_) depart(round, rank);
}

void Registry::abort(const std::string& reason) {
  if (abort_reason_) return;
  abort_reason_ = reason;
  for (auto& [number, round] : rounds_) abort(round, reason);
}

void Registry::handle(ConnectionId connection, const Join& join) {
  if (join.generation != generation_) {
    throw Error("this worker belongs to generation {} of the job, which is now in generation {}",
                join.generation, generation_);
  }
  Process& process = processes_[checked_rank(join.rank)];
  if (process.connected || seats_.contains(connection)) {
    throw Error(
        "rank {} has already joined the job; only one process of a rank may be initialised at a "
        "time",
        join.rank);
  }
  const uint32_t number = process.joins++;
  process.connected = true;
  seats_.emplace(connection, Seat{connection, number, join.rank});
  Round& round = open_round(number);
  round.members[join.rank].connection = connection;

  send_(connection, Welcome{number, runs_});
  for (const uint32_t neighbour : ranks_of_machine_[layout_.machine_of_rank[join.rank]]) {
    if (round.members[neighbour].departed) send_(connection, Departed{neighbour});
  }
  if (round.abort_reason) send_(connection, Abort{*round.abort_reason});
}

void Registry::handle(ConnectionId connection, const Put& put) {
  const Seat& seat = seat_of(connection);
  Member& member = rounds_.at(seat.round).members[seat.rank];
  member.values[put.key] = put.value;
  send_(connection, Reply{put.id});
  const auto [first, end] = member.waiters.equal_range(put.key);
  for (auto entry = first; entry != end; ++entry) {
    send_(entry->second.connection, Reply{entry->second.request, put.value});
  }
  member.waiters.erase(first, end);
}

void Registry::handle(ConnectionId connection, const Get& get) {
  Member& owner = watch(seat_of(connection), get.owner);
  if (const auto found = owner.values.find(get.key); found != owner.values.end()) {
    send_(connection, Reply{get.id, found->second});
  } else if (owner.departed) {
    send_(connection, Reply{get.id});
  } else {
    owner.waiters.emplace(get.key, Waiter{connection, get.id});
  }
}

void Registry::handle(ConnectionId connection, const Locate& locate) {
  watch(seat_of(connection), locate.rank);
  const Machine& machine = layout_.machines[layout_.machine_of_rank[locate.rank]];
  send_(connection, Reply{locate.id, wire::encode(machine)});
}

void Registry::handle(ConnectionId connection, const Blame& blame) {
  const Seat& seat = seat_of(connection);
  Round& round = rounds_.at(seat.round);
  const uint32_t culprit = checked_rank(blame.culprit);
  if (round.abort_reason) return;
  on_blame_(culprit);
  const std::string& host = host_of(culprit);
  if (culprit == seat.rank) {
    return abort(round, formatted("rank {} on {} failed in {}", culprit, host, blame.activity));
  }
  const bool has_left = round.members[culprit].departed;
  abort(round,
        formatted("rank {} on {} {}, and rank {} needed it for {}", culprit, host_of(culprit),
                  has_left ? "has left the job" : "is gone or cannot be reached", seat.rank,
                  blame.activity));
}

void Registry::handle(ConnectionId connection, const Stall& stall) {
  Round& round = rounds_.at(seat_of(connection).round);
  const uint32_t culprit = checked_rank(stall.culprit);
  if (round.abort_reason) return;
  const std::string reason =
      formatted("rank {} on {} stalled the job: {}", culprit, host_of(culprit), stall.detail);
  if (on_stall_) on_stall_(culprit, reason);
  abort(round, reason);
}

void Registry::handle(ConnectionId connection, const Survey& survey) {
  Round& round = rounds_.at(seat_of(connection).round);
  if (round.survey) return send_(connection, Reply{survey.id});
  OpenSurvey open{.number = ++surveys_, .asker = {connection, survey.id}};
  for (const uint32_t rank : checked_ranks(survey.ranks)) {
    const Member& member = round.members[rank];
    if (member.connection) open.awaited.insert(rank);
    if (member.departed) send_(connection, Departed{rank});
  }
  for (const uint32_t rank : open.awaited) {
    notify(round.members[rank], Question{open.number, survey.question});
  }
  round.survey = std::move(open);
  if (round.survey->awaited.empty()) close_survey(round);
}

void Registry::handle(ConnectionId connection, const Answer& answer) {
  const Seat& seat = seat_of(connection);
  Round& round = rounds_.at(seat.round);
  if (!round.survey || round.survey->number != answer.survey) return;
  round.survey->answers[seat.rank] = answer.text;
  round.survey->awaited.erase(seat.rank);
  if (round.survey->awaited.empty()) close_survey(round);
}

void Registry::handle(ConnectionId connection, const CloseSurvey& /*close*/) {
  Round& round = rounds_.at(seat_of(connection).round);
  if (round.survey && round.survey->asker.connection == connection) close_survey(round);
}

void Registry::handle(ConnectionId connection, const WatchGroup& watch) {
  const Seat& seat = seat_of(connection);
  Round& round = rounds_.at(seat.round);
  if (!round.groups.contains(watch.group)) {
    round.groups.emplace(watch.group, begin_watch(round, watch.ranks));
  }
  GroupWatch& group = round.groups.at(watch.group);
  if (group.first_to_leave) return send_(connection, Departed{*group.first_to_leave});
  group.watchers.insert(seat.rank);
}

void Registry::handle(ConnectionId connection, const Abandon& abandon) {
  const uint32_t rank = seat_of(connection).rank;
  abort(formatted("rank {} on {} abandoned the job: {}", rank, host_of(rank), abandon.reason));
  send_(connection, Reply{abandon.id});
}

// Of these three, the server takes those that it can use.
void Registry::handle(ConnectionId /*connection*/, const Divert& divert) {
  throw Error("there is no collector for generation {}", divert.generation);
}

void Registry::handle(ConnectionId /*connection*/, const Apply& /*apply*/) {
  throw Error("this job is not elastic");
}

void Registry::handle(ConnectionId connection, const Committed& /*committed*/) {
  handle(connection, Apply{});
}

Registry::GroupWatch Registry::begin_watch(const Round& round, const RankList& ranks) const {
  GroupWatch group{std::vector<bool>(round.members.size())};
  for (const uint32_t rank : checked_ranks(ranks)) {
    group.is_member[rank] = true;
    if (!group.first_to_leave && round.members[rank].departed) group.first_to_leave = rank;
  }
  return group;
}

void Registry::close_survey(Round& round) {
  const Waiter& asker = round.survey->asker;
  send_(asker.connection, Reply{asker.request, wire::encode(round.survey->answers)});
  round.survey.reset();
}

const std::string& Registry::host_of(uint32_t rank) const {
  return layout_.machines[layout_.machine_of_rank[rank]].name;
}

Registry::Round& Registry::open_round(uint32_t number) {
  const auto [entry, is_new] = rounds_.try_emplace(number);
  Round& round = entry->second;
  if (is_new) {
    round.members.resize(processes_.size());
    round.abort_reason = abort_reason_;
    for (uint32_t rank = 0; rank < processes_.size(); ++rank) {
      round.members[rank].departed = processes_[rank].exited;
      if (processes_[rank].exited) ++round.departures;
    }
  }
  return round;
}

const Registry::Seat& Registry::seat_of(ConnectionId connection) const {
  const auto found = seats_.find(connection);
  if (found == seats_.end()) throw Error("a worker must join before anything else");
  return found->second;
}

uint32_t Registry::checked_rank(uint32_t rank) const {
  if (rank >= processes_.size()) throw Error("a job of {} has no rank {}", processes_.size(), rank);
  return rank;
}

std::vector<uint32_t> Registry::checked_ranks(const RankList& ranks) const {
  for (const uint32_t rank : ranks) checked_rank(rank);
  if (!ranks.empty()) return ranks;
  std::vector<uint32_t> all(processes_.size());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

Registry::Member& Registry::watch(const Seat& watcher, uint32_t rank) {
  Member& member = rounds_.at(watcher.round).members[checked_rank(rank)];
  const bool is_neighbour = layout_.machine_of_rank[rank] == layout_.machine_of_rank[watcher.rank];
  if (!is_neighbour && member.watchers.insert(watcher.rank).second && member.departed) {
    send_(watcher.connection, Departed{rank});
  }
  return member;
}

void Registry::depart(Round& round, uint32_t rank) {
  Member& member = round.members[rank];
  if (std::exchange(member.departed, true)) return;
  ++round.departures;
  for (const uint32_t neighbour : ranks_of_machine_[layout_.machine_of_rank[rank]]) {
    if (neighbour != rank) notify(round.members[neighbour], Departed{rank});
  }
  for (const uint32_t watcher : member.watchers) notify(round.members[watcher], Departed{rank});
  for (auto& [id, group] : round.groups) {
    if (group.first_to_leave || !group.is_member[rank]) continue;
    group.first_to_leave = rank;
    for (const uint32_t watcher : group.watchers) notify(round.members[watcher], Departed{rank});
  }
  for (const auto& [key, waiter] : member.waiters) send_(waiter.connection, Reply{waiter.request});
  member.waiters.clear();
  if (round.survey && round.survey->awaited.contains(rank)) {
    send_(round.survey->asker.connection, Departed{rank});
  }
}

void Registry::abort(Round& round, const std::string& reason) {
  if (round.abort_reason) return;
  round.abort_reason = reason;
  for (const Member& member : round.members) notify(member, Abort{reason});
}

void Registry::notify(const Member& member, const ToWorker& message) {
  if (member.connection) send_(*member.connection, message);
}

}  // namespace ringrun::rendezvous
