#include "launcher/adapters/tf_config.hpp"

#include "common/format.hpp"

namespace ringrun::launcher {

std::string tf_config(const std::vector<Endpoint>& workers, uint32_t rank) {
  // Numeric addresses need no escaping.
  std::vector<std::string> addresses;
  addresses.reserve(workers.size());
  for (const Endpoint& worker : workers)
    addresses.push_back(formatted("\"{}\"", to_string(worker)));
  return formatted(R"({{"cluster":{{"worker":[{}]}},"task":{{"type":"worker","index":{}}}}})",
                   joined(addresses, ","), rank);
}

}  // namespace ringrun::launcher
