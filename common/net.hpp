#pragma once

#include <sys/socket.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/fd.hpp"

namespace ringrun {

using Clock = std::chrono::steady_clock;
inline constexpr Clock::time_point kNoDeadline = Clock::time_point::max();

// A numeric IPv4 or IPv6 address and a port.
struct Endpoint {
  std::string address;
  uint16_t port = 0;
};

// "10.0.0.1:80" or "[::1]:80".
std::string to_string(const Endpoint& endpoint);
std::optional<Endpoint> parse_endpoint(std::string_view text);

struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t size = sizeof(sockaddr_storage);

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
};
std::optional<SocketAddress> socket_address(const Endpoint& endpoint);
Endpoint endpoint_of(const sockaddr& address);
Endpoint local_endpoint(int socket);

// The ports that a job may listen on, both ends included. The default lets the kernel choose.
struct PortRange {
  uint16_t first = 0;
  uint16_t last = 0;
};

// "40000-40020".
std::string to_string(PortRange range);
std::optional<PortRange> parse_port_range(std::string_view text);

inline constexpr std::string_view kLoopback = "127.0.0.1";

enum class Reach : uint8_t { kThisHost, kAnyHost };

// A non-blocking TCP listener on the loopback address, or on every IPv4 and IPv6 address.
Fd listen_tcp(Reach reach, PortRange ports);

// Keeps a port from other jobs while a worker, binding with SO_REUSEADDR, can still listen on it.
Fd reserve_port(PortRange ports);

// A blocking socket with TCP_NODELAY set. The Error names only the reason.
Fd connect_tcp(const Endpoint& endpoint, Clock::time_point deadline);

// These wait on blocking and non-blocking sockets alike, and never raise SIGPIPE. They throw
// Error when the peer is gone or the deadline passes.
void send_all(int socket, std::string_view bytes, Clock::time_point deadline = kNoDeadline);
std::string receive_exactly(int socket, size_t size, Clock::time_point deadline);

}  // namespace ringrun
