#pragma once

#include <cstdint>
#include <string>
#include <variant>

#include "launcher/hosts/host.hpp"

namespace ringrun::launcher {

// A node's first frame to node 0. From then on, the connection is its agent's channel.
struct NodeArrival {
  std::string build;
  uint32_t count = 0;
  uint32_t rank = 0;
  std::string host_name;
  Slots slots;
};

using FromNode = std::variant<NodeArrival>;

}  // namespace ringrun::launcher
