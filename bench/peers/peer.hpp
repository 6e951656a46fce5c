#pragma once

#include <span>
#include <string>

#include "cmd/bench/timing.hpp"

namespace ringrun::bench {

// Times a peer in ringrun-bench's loop. Returns the part of its JSON that scripts/bench reads.
//
// The arguments are: COLLECTIVE out_of_place|in_place float32|float64|int32 BYTES...
inline std::string measure_peer(Backend& backend, std::span<char*> arguments) {
  const Collective collective = collective_named(arguments[0]);
  const std::string placement = arguments[1];
  const std::string type = arguments[2];
  const ringrun_dtype dtype = type == "float64" ? RINGRUN_FLOAT64
                              : type == "int32" ? RINGRUN_INT32
                                                : RINGRUN_FLOAT32;
  std::string rows;
  for (const std::string bytes : arguments.subspan(3)) {
    const size_t count = count_for(collective, dtype, std::stoul(bytes), backend.size());
    rows += (rows.empty() ? R"({"bytes": )" : R"(, {"bytes": )") + bytes;
    const Measurement result =
        measure(backend, {collective, dtype, count, placement == "in_place"});
    rows += R"(, ")" + placement + R"(": {"time_us": )" + std::to_string(result.microseconds) +
            R"(, "wrong": )" + std::to_string(result.wrong) + "}}";
  }
  return R"({"results": [)" + rows + "]}";
}

}  // namespace ringrun::bench
