#include "runtime/transport/switchboard.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "common/net.hpp"
#include "common/wire.hpp"
#include "runtime/errors.hpp"

namespace ringrun::runtime {
namespace {

// Covers all that ranks exchange directly, as docs/collectives.md lays it out.
constexpr uint16_t kDataPlaneVersion = 5;
constexpr std::string_view kLocalKey = "runtime/local";
constexpr std::string_view kTcpKey = "runtime/tcp";
constexpr std::chrono::seconds kConnectTime{10};

// What a rank publishes for each of its listeners.
struct Contact {
  uint16_t version = kDataPlaneVersion;
  uint16_t port = 0;
  std::string unix_address;
};

Contact look_up(rendezvous::Client& client, uint32_t peer, std::string_view key) {
  const std::string value = client.get(peer, key);
  if (wire::Reader(value).next<uint16_t>() != kDataPlaneVersion) {
    throw PeerLost(peer, "it has another version of libringrun; install the same one everywhere");
  }
  return wire::decode<Contact>(value);
}

Fd unix_socket(int flags) {
  return Fd(
      checked(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0), "cannot open a socket"));
}

}  // namespace

Switchboard::Switchboard(rendezvous::Client& client, Monitor& monitor)
    : client_(client), monitor_(monitor) {
  const auto& machines = client_.machine_of_rank();
  if (*std::max_element(machines.begin(), machines.end()) == 0) return;
  Fd socket = listen_tcp(Reach::kAnyHost, client_.ticket().ports);
  client_.put(kTcpKey, wire::encode(Contact{.port = local_endpoint(socket.get()).port}));
  start_listener(tcp_listener_, std::move(socket));
}

Fd Switchboard::dial(uint32_t peer, uint32_t group) {
  const CallerId id{group, client_.ticket().rank};
  return is_local(peer) ? dial_locally(peer, id) : dial_over_tcp(peer, id);
}

Fd Switchboard::answer(uint32_t peer, uint32_t group) {
  // Read first: a peer may dial, do its part and depart.
  const bool departed = monitor_.has_departed(peer);
  Fd socket = (is_local(peer) ? local_listener() : tcp_listener_.value()).take({group, peer});
  if (!socket && departed) throw PeerLost(peer);
  return socket;
}

bool Switchboard::is_local(uint32_t peer) const {
  const auto& machines = client_.machine_of_rank();
  return machines[peer] == machines[client_.ticket().rank];
}

Listener& Switchboard::start_listener(std::optional<Listener>& listener, Fd socket) {
  return listener.emplace(std::move(socket), client_.credentials_of(client_.ticket().rank),
                          client_.machine_of_rank().size(), monitor_);
}

Listener& Switchboard::local_listener() {
  std::unique_lock lock(mutex_);
  if (local_listener_) return *local_listener_;
  // Bound without a name, a socket gets an unused abstract one, which vanishes with it.
  Fd socket = unix_socket(SOCK_NONBLOCK);
  SocketAddress address;
  address.storage.ss_family = AF_UNIX;
  checked(bind(socket.get(), address.get(), sizeof(sa_family_t)), "cannot bind a Unix socket");
  checked(listen(socket.get(), SOMAXCONN), "cannot listen on a Unix socket");
  checked(getsockname(socket.get(), address.get(), &address.size), "cannot name a Unix socket");
  const std::string name(reinterpret_cast<const char*>(address.get()), address.size);
  Listener& listener = start_listener(local_listener_, std::move(socket));
  lock.unlock();
  client_.put(kLocalKey, wire::encode(Contact{.unix_address = name}));
  return listener;
}

Fd Switchboard::dial_locally(uint32_t peer, CallerId id) {
  const std::string name = look_up(client_, peer, kLocalKey).unix_address;
  SocketAddress address;
  address.size = name.copy(reinterpret_cast<char*>(address.get()), sizeof(sockaddr_un));
  Fd socket = unix_socket(0);
  try {
    checked(TEMP_FAILURE_RETRY(connect(socket.get(), address.get(), address.size)),
            "cannot reach its Unix socket");
    introduce(socket.get(), client_.credentials_of(peer), id, monitor_);
  } catch (const Error& error) {
    monitor_.throw_if_aborted();
    throw PeerLost(peer, error.what());
  }
  return socket;
}

Fd Switchboard::dial_over_tcp(uint32_t peer, CallerId id) {
  const uint16_t port = look_up(client_, peer, kTcpKey).port;
  std::vector<std::string> failures;
  for (const std::string& address : client_.locate(peer).addresses) {
    const Endpoint endpoint{address, port};
    try {
      Fd socket = connect_tcp(endpoint, Clock::now() + kConnectTime);
      introduce(socket.get(), client_.credentials_of(peer), id, monitor_);
      return socket;
    } catch (const Error& error) {
      failures.push_back(formatted("{}: {}", to_string(endpoint), error.what()));
    }
    monitor_.throw_if_aborted();
    if (monitor_.has_departed(peer)) throw PeerLost(peer);
  }
  throw PeerLost(peer, formatted("rank {} tried {}", id.rank, joined(failures, "; ")));
}

}  // namespace ringrun::runtime
