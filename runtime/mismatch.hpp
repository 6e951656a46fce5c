#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "runtime/signature.hpp"

namespace ringrun::runtime {

// Says who called what, given each call in words and the rank that made it.
std::string describe_calls(std::span<const std::string> calls, std::span<const uint32_t> ranks);

// The same, given every member's signature and rank.
std::string describe_mismatch(std::span<const Signature> calls, std::span<const uint32_t> ranks);

}  // namespace ringrun::runtime
