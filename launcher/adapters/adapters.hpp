#pragma once

#include <optional>

#include "launcher/adapters/gloo_server.hpp"
#include "launcher/adapters/pmi_server.hpp"
#include "launcher/adapters/store_client.hpp"
#include "launcher/process/spawn.hpp"

namespace ringrun::launcher {

// What an agent serves, for one generation, to programs that were written for other launchers.
class Adapters {
 public:
  // `report` gets StoreRequest, Fence, Aborted and Notice. Throws Error.
  Adapters(io::Loop& loop, const Start& start, const StoreClient::Report& report);

  // Completes a worker's environment and request. Keep the result open until it has started.
  Fd equip(uint32_t rank, Environment& environment, SpawnRequest& request);
  void on_exit(Exited& exit);

  void receive(const StoreReply& reply) { store_.receive(reply); }
  void receive(const Fenced& fenced);

 private:
  std::string interface_;
  std::vector<Endpoint> tf_workers_;
  StoreClient store_;
  std::optional<PmiServer> pmi_;
  std::optional<GlooServer> gloo_;
};

}  // namespace ringrun::launcher
