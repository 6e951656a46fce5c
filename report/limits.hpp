#pragma once

#include <cstddef>
#include <string_view>

#include "common/error.hpp"
#include "common/units.hpp"

// What keeps memory bounded, however long a trace is. docs/report.md states these.
namespace ringrun::report {

inline constexpr size_t kMaxEventBytes = size_t{4} << 20;
inline constexpr size_t kMaxNesting = 32;
inline constexpr size_t kMaxNames = 250'000;
inline constexpr size_t kMaxNameBytes = size_t{32} << 20;
inline constexpr size_t kMaxLabel =
    1'024;  // The name of a host or a phase, which is held many times.
inline constexpr size_t kMaxSpanNames = 1'000;
inline constexpr size_t kMaxProcesses = size_t{1} << 20;
inline constexpr size_t kMaxLinks = size_t{1} << 20;
inline constexpr size_t kMaxArrivals = size_t{1} << 23;

inline constexpr std::string_view kTensorNames = "tensor names; use the same names in every step";

inline void check_limit(size_t count, size_t limit, std::string_view what) {
  if (count <= limit) return;
  throw Error("the trace is over the limit of {} {}", readable_count(limit), what);
}

}  // namespace ringrun::report
