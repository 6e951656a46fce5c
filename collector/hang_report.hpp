#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "collector/protocol.hpp"

namespace ringrun::collector {

// What is known of one rank at the time of a hang report.
struct RankView {
  enum class Standing : uint8_t { kOutside, kJoined, kFinalized, kExited };

  std::string host;
  Standing standing = Standing::kOutside;
  uint32_t round = 0;
  std::optional<State> state;  // What its library answered.
  std::string processes;       // What its agent saw.
};

enum class Durations : uint8_t { kShown, kLeftOut };

// The lines below the report's title, each after a newline; see docs/hang-report.md. The views are
// by rank.
std::string describe_hang(std::span<const RankView> ranks, Durations durations);

}  // namespace ringrun::collector
