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
  // What only a launcher can act on. These run before the sender gets any answer.
  struct Petitions {
    std::function<void(uint32_t rank, const std::string& reason)> on_abandon;
    // These two make the job elastic.
    std::function<void(uint32_t worker)> on_application;
    std::function<void(uint32_t worker, uint64_t commit)> on_commit;
  };

  // `on_blame` reports the first rank of a round that another fails for want of, before any rank of
  // that round hears of it. A collector must outlive the server.
  Server(io::Loop& loop, const Layout& layout, uint32_t generation, BlameCallback on_blame,
         StallCallback on_stall = {}, collector::Collector* collector = nullptr);
  ~Server();

  void serve(Fd worker);
  Registry& registry() { return *registry_; }
  void take_petitions(Petitions petitions) { petitions_ = std::move(petitions); }

  // Forgets every key, and aborts whoever is still in the last generation.
  void begin_generation(const Layout& layout, uint32_t generation);

  // These four are for elastic jobs.
  void admit(uint32_t worker, const Admit& admit);
  void dismiss(uint32_t worker) { answer(worker, Dismiss{}); }
  void request_resize();
  // Turns away those who wait for a generation, and those who will.
  void close_lobby(const std::string& reason);

 private:
  using Connection = io::Channel<FromWorker, ToWorker>;

  void receive(ConnectionId id, const FromWorker& message);
  void receive(ConnectionId id, const Apply& apply);
  void answer(uint32_t worker, const ToWorker& message);
  void send(ConnectionId id, const ToWorker& message);
  void close(ConnectionId id);

  io::Loop& loop_;
  uint32_t generation_ = 0;
  collector::Collector* collector_;
  BlameCallback on_blame_;
  StallCallback on_stall_;
  Petitions petitions_;
  std::unique_ptr<Registry> registry_;
  bool wants_resize_ = false;
  std::map<uint32_t, uint32_t> rank_of_worker_;
  std::map<uint32_t, ConnectionId> lobby_;  // By worker.
  std::optional<std::string> refusal_;
  ConnectionId next_id_ = 0;
  std::unordered_map<ConnectionId, Connection> connections_;
};

}  // namespace ringrun::rendezvous
