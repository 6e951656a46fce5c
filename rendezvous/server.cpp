#include "rendezvous/server.hpp"

namespace ringrun::rendezvous {

Server::Server(io::Loop& loop, const Layout& layout, uint32_t generation, BlameCallback on_blame,
               StallCallback on_stall, collector::Collector* collector)
    : loop_(loop),
      collector_(collector),
      on_blame_(std::move(on_blame)),
      on_stall_(std::move(on_stall)) {
  begin_generation(layout, generation);
}

void Server::begin_generation(const Layout& layout, uint32_t generation) {
  if (registry_) registry_->abort(formatted("generation {} of the job is over", generation_));
  generation_ = generation;
  wants_resize_ = false;
  rank_of_worker_.clear();
  registry_ = std::make_unique<Registry>(
      layout, generation, [this](ConnectionId id, const ToWorker& message) { send(id, message); },
      on_blame_, on_stall_);
  if (collector_ == nullptr) return;
  std::vector<std::string> hosts;
  hosts.reserve(layout.machine_of_rank.size());
  for (const uint32_t machine : layout.machine_of_rank) {
    hosts.push_back(layout.machines[machine].name);
  }
  collector_->begin_attempt(generation, std::move(hosts));
}

// The collector must not summon through connections that are gone.
Server::~Server() {
  for (const auto& [id, connection] : connections_) {
    const std::optional<uint32_t> rank = registry_->rank_of(id);
    if (rank && collector_ != nullptr) collector_->on_leave(*rank);
  }
}

void Server::serve(Fd worker) {
  const ConnectionId id = next_id_++;
  connections_.try_emplace(
      id, io::Stream(loop_, std::move(worker)), kFrameLimit,
      [this, id](const FromWorker& message) { receive(id, message); },
      [this, id](const std::string& fault) {
        if (!fault.empty()) connections_.at(id).send(Abort{fault});
        close(id);
      });
}

void Server::receive(ConnectionId id, const FromWorker& message) {
  const std::optional<uint32_t> rank = registry_->rank_of(id);
  const auto* divert = std::get_if<Divert>(&message);
  if (divert != nullptr && collector_ != nullptr && !rank && divert->generation == generation_) {
    collector_->adopt(std::move(connections_.at(id).stream()));
    return close(id);
  }
  if (petitions_.on_application) {
    if (const auto* apply = std::get_if<Apply>(&message)) return receive(id, *apply);
    if (const auto* committed = std::get_if<Committed>(&message)) {
      return petitions_.on_commit(committed->worker, committed->commit);
    }
  }
  const auto* abandon = std::get_if<Abandon>(&message);
  if (abandon != nullptr && rank && petitions_.on_abandon) {
    petitions_.on_abandon(*rank, abandon->reason);
  }
  registry_->receive(id, message);

  const std::optional<uint32_t> joined = rank ? std::nullopt : registry_->rank_of(id);
  if (joined && wants_resize_) send(id, Resize{});
  if (joined && collector_ != nullptr) {
    collector_->on_join(*joined, [this, id] { send(id, Summon{}); });
  }
}

void Server::receive(ConnectionId id, const Apply& apply) {
  if (refusal_) return send(id, Abort{*refusal_});
  const auto member = rank_of_worker_.find(apply.worker);
  const bool is_member = member != rank_of_worker_.end();
  const auto waiting = lobby_.find(apply.worker);
  if ((waiting != lobby_.end() && connections_.contains(waiting->second)) ||
      (is_member && !apply.is_rejoining && registry_->is_connected(member->second))) {
    return send(id, Abort{"only one process of a worker may be initialised at a time"});
  }
  // A process set may keep its connection open, but nobody must wait for it any more.
  if (is_member) registry_->rank_exited(member->second);
  lobby_[apply.worker] = id;
  if (apply.commit) petitions_.on_commit(apply.worker, *apply.commit);
  petitions_.on_application(apply.worker);
}

void Server::admit(uint32_t worker, const Admit& admit) {
  rank_of_worker_[worker] = admit.rank;
  answer(worker, admit);
}

void Server::request_resize() {
  wants_resize_ = true;
  for (auto& [id, connection] : connections_) {
    if (registry_->rank_of(id)) connection.send(Resize{});
  }
}

void Server::close_lobby(const std::string& reason) {
  if (!refusal_) refusal_ = reason;
  while (!lobby_.empty()) answer(lobby_.begin()->first, Abort{reason});
}

void Server::answer(uint32_t worker, const ToWorker& message) {
  if (const auto entry = lobby_.extract(worker)) send(entry.mapped(), message);
}

void Server::send(ConnectionId id, const ToWorker& message) {
  const auto found = connections_.find(id);
  if (found != connections_.end()) found->second.send(message);
}

void Server::close(ConnectionId id) {
  const std::optional<uint32_t> rank = registry_->rank_of(id);
  if (rank && collector_ != nullptr) collector_->on_leave(*rank);
  connections_.erase(id);
  registry_->disconnect(id);
}

}  // namespace ringrun::rendezvous
