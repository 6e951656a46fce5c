#include "rendezvous/server.hpp"

namespace ringrun::rendezvous {

Server::Server(io::Loop& loop, const Layout& layout, uint32_t generation, BlameCallback on_blame,
               StallCallback on_stall, collector::Collector* collector)
    : loop_(loop),
      generation_(generation),
      collector_(collector),
      registry_(
          layout, generation,
          [this](ConnectionId id, const ToWorker& message) {
            const auto found = connections_.find(id);
            if (found != connections_.end()) found->second.send(message);
          },
          std::move(on_blame), std::move(on_stall)) {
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
    const std::optional<uint32_t> rank = registry_.rank_of(id);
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
  const bool is_new = collector_ != nullptr && !registry_.rank_of(id);
  const auto* divert = std::get_if<Divert>(&message);
  if (is_new && divert != nullptr && divert->generation == generation_) {
    collector_->adopt(std::move(connections_.at(id).stream()));
    return close(id);
  }
  registry_.receive(id, message);
  if (const auto rank = is_new ? registry_.rank_of(id) : std::nullopt) {
    collector_->on_join(*rank, [this, id] { connections_.at(id).send(Summon{}); });
  }
}

void Server::close(ConnectionId id) {
  const std::optional<uint32_t> rank = registry_.rank_of(id);
  if (rank && collector_ != nullptr) collector_->on_leave(*rank);
  connections_.erase(id);
  registry_.disconnect(id);
}

}  // namespace ringrun::rendezvous
