#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>

#include "common/fd.hpp"
#include "launcher/protocol.hpp"

namespace ringrun::launcher {

// Has the kernel end a connection whose other side has been unreachable for about this long.
inline void keep_alive(const Fd& socket, Duration timeout) {
  constexpr int kProbes = 5;
  const int interval =
      std::clamp<int64_t>(timeout / std::chrono::seconds(1) / (kProbes + 1), 1, INT16_MAX);
  const auto set = [&](int level, int option, int value) {
    ::setsockopt(socket.get(), level, option, &value, sizeof value);
  };
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, interval);
  set(IPPROTO_TCP, TCP_KEEPINTVL, interval);
  set(IPPROTO_TCP, TCP_KEEPCNT, kProbes);
}

}  // namespace ringrun::launcher
