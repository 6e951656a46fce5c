#include "launcher/agent/router.hpp"

#include <set>

#include "common/error.hpp"
#include "rendezvous/ticket.hpp"

namespace ringrun::launcher {
namespace {

using namespace std::chrono_literals;

// Any route to the launcher will do, and the tunnel is there if none answers.
constexpr AddressRace::Limits kLauncherLimits{.deadline = 1s, .after_success = 0s};
// A peer must answer, if need be after a lost packet or two, and its fastest link is wanted.
constexpr AddressRace::Limits kPeerLimits{.deadline = 5s, .after_success = 250ms};

[[noreturn]] void throw_no_interface(const std::vector<std::string>& wanted) {
  std::set<std::string> present;
  for (const Interface& interface : list_interfaces({})) present.insert(interface.name);
  throw Error(
      "no interface that --network-interfaces allows ({}) is up with an address. It has: {}",
      joined(wanted, ", "), joined({present.begin(), present.end()}, ", "));
}

}  // namespace

Router::Router(io::Loop& loop, const Setup& setup, Report report)
    : loop_(loop),
      setup_(setup),
      report_(std::move(report)),
      unreserved_(setup.ports),
      tunnel_(loop, report_) {}

void Router::reset() {
  reserved_.clear();
  unreserved_ = setup_.ports;
  probe_listener_.reset();
  launcher_race_.reset();
  peer_race_.reset();
}

Survey Router::survey() {
  Survey survey{.machine = machine_identity()};
  if (setup_.has_peers) {
    survey.interfaces = list_interfaces(setup_.interfaces);
    if (survey.interfaces.empty() && !setup_.interfaces.empty()) {
      throw_no_interface(setup_.interfaces);
    }
    probe_listener_.emplace(loop_, listen_tcp(Reach::kAnyHost, setup_.ports),
                            Credentials{setup_.secret, probe_service(setup_.host)}, [](Fd) {});
    survey.probe_port = probe_listener_->port();
  }
  if (setup_.reserve_master_port) survey.master_port = reserve();
  return survey;
}

std::vector<uint16_t> Router::reserve_worker_ports(uint32_t count) {
  std::vector<uint16_t> ports(count);
  try {
    for (uint16_t& port : ports) port = reserve();
  } catch (const Error&) {
    if (setup_.ports.first == 0) throw;
    throw Error(
        "--port-range {} has too few ports free for --tf-config, which needs {} more on this host, "
        "one for each rank",
        to_string(setup_.ports), count);
  }
  return ports;
}

uint16_t Router::reserve() {
  const uint16_t port =
      local_endpoint(reserved_.emplace_back(reserve_port(unreserved_)).get()).port;
  // A full range would yield the same port again.
  if (unreserved_.first != 0) unreserved_.last = port - 1;
  return port;
}

void Router::probe(const Probe& probe) {
  races_running_ = 0;
  const auto store_in = [this, port = probe.launcher.port](std::vector<Attempt>& result) {
    ++races_running_;
    return [this, port, &result](std::vector<Attempt> attempts) {
      result = std::move(attempts);
      if (--races_running_ == 0) conclude(port);
    };
  };
  launcher_race_.emplace(loop_, setup_.secret, probe.launcher, kLauncherLimits,
                         store_in(routes_.to_launcher));
  peer_race_.emplace(loop_, setup_.secret, probe.peer, kPeerLimits, store_in(routes_.to_peer));
}

void Router::conclude(uint16_t launcher_port) {
  const std::vector<std::string> addresses = confirmed(routes_.to_launcher);
  routes_.tunnelled = addresses.empty();
  if (routes_.tunnelled) {
    if (!tunnel_listener_) {
      tunnel_listener_.emplace(loop_, listen_tcp(Reach::kThisHost, {}),
                               rendezvous::server_credentials(setup_.secret),
                               [this](Fd worker) { tunnel_.open(std::move(worker)); });
    }
    routes_.rendezvous = {std::string(kLoopback), tunnel_listener_->port()};
  } else {
    routes_.rendezvous = {addresses.front(), launcher_port};
  }
  report_(routes_);
}

}  // namespace ringrun::launcher
