#pragma once

#include <cstdint>

// The fewest bytes that any algorithm sends between `parties` hosts or ranks, all of them together.
// docs/traffic.md gives the reasons.
namespace ringrun {

// For a broadcast of `bytes`, an allgather with that output, or a reduce-scatter with that input.
constexpr uint64_t least_one_way_bytes(uint64_t bytes, uint64_t parties) {
  return (parties - 1) * bytes;
}

constexpr uint64_t least_allreduce_bytes(uint64_t bytes, uint64_t parties) {
  return 2 * least_one_way_bytes(bytes, parties);
}

}  // namespace ringrun
