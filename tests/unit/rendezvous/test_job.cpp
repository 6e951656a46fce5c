#include "tests/unit/rendezvous/test_job.hpp"

#include "common/io/secure_socket.hpp"
#include "common/thread.hpp"
#include "rendezvous/server.hpp"

namespace ringrun::rendezvous {
namespace {

Layout loopback_layout(const std::vector<uint32_t>& machine_of_rank) {
  Layout layout{.machine_of_rank = machine_of_rank};
  for (const uint32_t machine : machine_of_rank) {
    while (layout.machines.size() <= machine) {
      layout.machines.push_back(
          {formatted("host{}", layout.machines.size()), {std::string(kLoopback)}});
    }
  }
  return layout;
}

}  // namespace

struct TestJob::State {
  explicit State(const std::vector<uint32_t>& machine_of_rank)
      : server(loop, loopback_layout(machine_of_rank), 0, [](uint32_t) {}) {}

  Secret secret = random_secret();
  io::Loop loop;
  Server server;
  io::Listener listener{loop, listen_tcp(Reach::kThisHost, {}), server_credentials(secret),
                        [this](Fd worker) { server.serve(std::move(worker)); }};
  std::thread thread = background_thread([this] { loop.run(); });
};

TestJob::TestJob(const std::vector<uint32_t>& machine_of_rank)
    : state_(std::make_unique<State>(machine_of_rank)) {}

TestJob::~TestJob() {
  state_->loop.stop();
  state_->thread.join();
}

Ticket TestJob::ticket(uint32_t rank) const {
  return {{std::string(kLoopback), state_->listener.port()}, state_->secret, 0, rank};
}

void TestJob::rank_exited(uint32_t rank) {
  state_->loop.post([this, rank] { state_->server.registry().rank_exited(rank); });
}

void TestJob::abort(const std::string& reason) {
  state_->loop.post([this, reason] { state_->server.registry().abort(reason); });
}

}  // namespace ringrun::rendezvous
