#pragma once

#include <sys/types.h>

#include <optional>

namespace ringrun::launcher {

// The user at the other end of a TCP connection over the IPv4 loopback, as the kernel knows it.
// Nothing if that end has been closed. Throws Error if the kernel does not answer such questions.
std::optional<uid_t> peer_user(int socket);

}  // namespace ringrun::launcher
