#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/net.hpp"

namespace ringrun::launcher {

// The value of TF_CONFIG for one of the `workers`. Worker 0 acts as the chief.
std::string tf_config(const std::vector<Endpoint>& workers, uint32_t rank);

}  // namespace ringrun::launcher
