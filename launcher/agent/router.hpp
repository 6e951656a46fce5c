#pragma once

#include <functional>
#include <optional>

#include "common/io/secure_socket.hpp"
#include "launcher/network/address_race.hpp"
#include "launcher/network/tunnel.hpp"
#include "launcher/protocol.hpp"

namespace ringrun::launcher {

// The agent's part in choosing addresses: it answers a peer's probe, probes the launcher and one
// peer, and tunnels the rendezvous if the launcher does not answer.
class Router {
 public:
  // Gets Routes and TunnelData.
  using Report = std::function<void(FromAgent)>;

  Router(io::Loop& loop, const Setup& setup, Report report);

  // Closes what the last survey and probe have opened, except the tunnel.
  void reset();

  // These two open the job's ports on this host and describe them. They throw Error.
  Survey survey();
  std::vector<uint16_t> reserve_worker_ports(uint32_t count);
  void probe(const Probe& probe);
  void stop_answering_probes() { probe_listener_.reset(); }
  Tunnel& tunnel() { return tunnel_; }

 private:
  uint16_t reserve();
  void conclude(uint16_t launcher_port);

  io::Loop& loop_;
  const Setup& setup_;
  Report report_;
  std::vector<Fd> reserved_;
  PortRange unreserved_;
  std::optional<io::Listener> probe_listener_;
  std::optional<AddressRace> launcher_race_;
  std::optional<AddressRace> peer_race_;
  int races_running_ = 0;
  Routes routes_;
  Tunnel tunnel_;
  std::optional<io::Listener> tunnel_listener_;
};

}  // namespace ringrun::launcher
