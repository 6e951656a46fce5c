#pragma once

#include <memory>
#include <unordered_map>

#include "collector/collector.hpp"
#include "common/io/channel.hpp"
#include "common/io/loop.hpp"
#include "rendezvous/registry.hpp"

namespace ringrun::rendezvous {

// Serves a Registry to the workers that a listener or a tunnel has authenticated.
class Server {
 public:
  // `on_blame` reports the first rank of a round that another fails for want of, before any rank of
  // that round hears of it. A collector must outlive the server.
  Server(io::Loop& loop, const Layout& layout, uint32_t generation, BlameCallback on_blame,
         StallCallback on_stall = {}, collector::Collector* collector = nullptr);
  ~Server();

  void serve(Fd worker);
  Registry& registry() { return registry_; }

 private:
  using Connection = io::Channel<FromWorker, ToWorker>;

  void receive(ConnectionId id, const FromWorker& message);
  void close(ConnectionId id);

  io::Loop& loop_;
  uint32_t generation_;
  collector::Collector* collector_;
  Registry registry_;
  ConnectionId next_id_ = 0;
  std::unordered_map<ConnectionId, Connection> connections_;
};

}  // namespace ringrun::rendezvous
