#include "common/net.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <array>

#include "common/error.hpp"
#include "common/interrupt.hpp"
#include "common/text.hpp"

namespace ringrun {
namespace {

void set_option(const Fd& socket, int level, int option, int value) {
  ::setsockopt(socket.get(), level, option, &value, sizeof value);
}

// BBR paces at the average rate that it has seen, which for bursts in lockstep is far below the
// link's. Reno is the one alternative that every user may choose. Any other setting stands.
void avoid_bbr(const Fd& socket) {
  constexpr std::string_view kReno = "reno";
  std::array<char, 17> name{};
  socklen_t size = name.size() - 1;
  ::getsockopt(socket.get(), IPPROTO_TCP, TCP_CONGESTION, name.data(), &size);
  if (std::string_view(name.data()).starts_with("bbr")) {
    ::setsockopt(socket.get(), IPPROTO_TCP, TCP_CONGESTION, kReno.data(), kReno.size());
  }
}

// Accepted sockets inherit these options from their listener.
Fd tcp_socket(int family) {
  Fd socket(::socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket) return socket;
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  // A connection that BBR has begun keeps its pacing timer, whatever it changes to.
  avoid_bbr(socket);
  return socket;
}

// An empty result means that the port is taken.
Fd bound_socket(Reach reach, uint16_t port, bool reuse) {
  Endpoint endpoint{reach == Reach::kAnyHost ? "0.0.0.0" : std::string(kLoopback), port};
  Fd socket = reach == Reach::kAnyHost ? tcp_socket(AF_INET6) : Fd();
  if (socket) {
    set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    endpoint.address = "::";
  } else {
    socket = tcp_socket(AF_INET);
    checked(socket.get(), "cannot create a socket");
  }
  set_option(socket, SOL_SOCKET, SO_REUSEADDR, reuse ? 1 : 0);
  SocketAddress address = socket_address(endpoint).value_or(SocketAddress{});
  if (::bind(socket.get(), address.get(), address.size) == 0) return socket;
  if (errno != EADDRINUSE) throw Error("cannot bind {}: {}", to_string(endpoint), errno_text());
  return {};
}

[[noreturn]] void throw_no_port(PortRange ports) {
  if (ports.first == 0) throw Error("this host has no free TCP port");
  throw Error("every port in {} is taken; widen --port-range", to_string(ports));
}

void wait_until_ready(int socket, short event, Clock::time_point deadline) {
  pollfd watch{socket, event, 0};
  if (!poll_interruptibly({&watch, 1}, deadline)) throw Error("no answer in time");
}

// Handles a send or receive that moved nothing.
void wait_or_throw(int socket, short event, Clock::time_point deadline) {
  if (errno != EAGAIN && errno != EINTR) throw Error("{}", errno_text());
  wait_until_ready(socket, event, deadline);
}

}  // namespace

std::string to_string(const Endpoint& endpoint) {
  if (endpoint.address.find(':') == std::string::npos) {
    return formatted("{}:{}", endpoint.address, endpoint.port);
  }
  return formatted("[{}]:{}", endpoint.address, endpoint.port);
}

std::optional<Endpoint> parse_endpoint(std::string_view text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  const auto port = parse_number<uint16_t>(text.substr(colon + 1));
  std::string_view address = text.substr(0, colon);
  if (address.starts_with('[') && address.ends_with(']')) address = address.substr(1, colon - 2);
  if (!port) return std::nullopt;
  Endpoint endpoint{std::string(address), *port};
  if (!socket_address(endpoint)) return std::nullopt;
  return endpoint;
}

std::optional<SocketAddress> socket_address(const Endpoint& endpoint) {
  SocketAddress result;
  auto& v4 = reinterpret_cast<sockaddr_in&>(result.storage);
  auto& v6 = reinterpret_cast<sockaddr_in6&>(result.storage);
  if (::inet_pton(AF_INET, endpoint.address.c_str(), &v4.sin_addr) == 1) {
    v4.sin_family = AF_INET;
    v4.sin_port = htons(endpoint.port);
    result.size = sizeof v4;
  } else if (::inet_pton(AF_INET6, endpoint.address.c_str(), &v6.sin6_addr) == 1) {
    v6.sin6_family = AF_INET6;
    v6.sin6_port = htons(endpoint.port);
    result.size = sizeof v6;
  } else {
    return std::nullopt;
  }
  return result;
}

Endpoint endpoint_of(const sockaddr& address) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (address.sa_family == AF_INET) {
    const auto& v4 = reinterpret_cast<const sockaddr_in&>(address);
    return {::inet_ntop(AF_INET, &v4.sin_addr, text.data(), text.size()), ntohs(v4.sin_port)};
  }
  const auto& v6 = reinterpret_cast<const sockaddr_in6&>(address);
  return {::inet_ntop(AF_INET6, &v6.sin6_addr, text.data(), text.size()), ntohs(v6.sin6_port)};
}

Endpoint local_endpoint(int socket) {
  SocketAddress address;
  checked(::getsockname(socket, address.get(), &address.size), "cannot read a socket's address");
  return endpoint_of(*address.get());
}

std::string to_string(PortRange range) { return formatted("{}-{}", range.first, range.last); }

std::optional<PortRange> parse_port_range(std::string_view text) {
  const size_t dash = text.find('-');
  if (dash == std::string_view::npos) return std::nullopt;
  const auto first = parse_number<uint16_t>(text.substr(0, dash));
  const auto last = parse_number<uint16_t>(text.substr(dash + 1));
  if (!first || !last || *first == 0 || *first > *last) return std::nullopt;
  return PortRange{*first, *last};
}

Fd listen_tcp(Reach reach, PortRange ports) {
  for (uint32_t port = ports.first; port <= ports.last; ++port) {
    // A narrow range cannot spare the ports that earlier jobs left in TIME_WAIT.
    Fd socket = bound_socket(reach, static_cast<uint16_t>(port), port != 0);
    if (socket && ::listen(socket.get(), SOMAXCONN) == 0) return socket;
  }
  throw_no_port(ports);
}

Fd reserve_port(PortRange ports) {
  // Listeners count upwards and reservations downwards, so they meet only when the range is full.
  // Binding without reuse fails on another job's reservation, but also on a port in TIME_WAIT.
  for (const bool reuse : {false, true}) {
    for (int port = ports.last; port >= ports.first; --port) {
      if (Fd socket = bound_socket(Reach::kAnyHost, static_cast<uint16_t>(port), reuse)) {
        set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
        return socket;
      }
    }
  }
  throw_no_port(ports);
}

Fd connect_tcp(const Endpoint& endpoint, Clock::time_point deadline) {
  auto address = socket_address(endpoint);
  if (!address) throw Error("not a numeric address");
  Fd socket = tcp_socket(address->storage.ss_family);
  if (!socket ||
      (::connect(socket.get(), address->get(), address->size) != 0 && errno != EINPROGRESS)) {
    throw Error("{}", errno_text());
  }
  wait_until_ready(socket.get(), POLLOUT, deadline);
  int failure = 0;
  socklen_t size = sizeof failure;
  ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &failure, &size);
  if (failure != 0) throw Error("{}", errno_text(failure));
  ::fcntl(socket.get(), F_SETFL, 0);
  return socket;
}

void send_all(int socket, std::string_view bytes, Clock::time_point deadline) {
  while (!bytes.empty()) {
    const ssize_t sent = ::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent >= 0) {
      bytes.remove_prefix(sent);
    } else {
      wait_or_throw(socket, POLLOUT, deadline);
    }
  }
}

std::string receive_exactly(int socket, size_t size, Clock::time_point deadline) {
  std::string bytes(size, '\0');
  for (size_t filled = 0; filled < size;) {
    const ssize_t count = ::recv(socket, &bytes[filled], size - filled, MSG_DONTWAIT);
    if (count == 0) throw Error("the connection was closed");
    if (count > 0) {
      filled += count;
    } else {
      wait_or_throw(socket, POLLIN, deadline);
    }
  }
  return bytes;
}

}  // namespace ringrun
