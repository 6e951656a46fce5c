#pragma once

#include <chrono>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "common/net.hpp"
#include "launcher/hosts/host.hpp"

namespace ringrun::launcher {

// Text that the user gave for something, and its readings. A reading that does not fit throws a
// UsageError that says where the text stood and what belongs there.
struct Value {
  std::string origin;  // Such as "-np" or "tuning.yaml:3: params.cycle_time_ms".
  std::string text;

  [[noreturn]] void reject(std::string_view expected) const;

  std::string nonempty() const;
  bool boolean() const;
  // One of the upper-case, space-separated `choices`, given in either case.
  std::string choice(std::string_view choices) const;
  uint32_t integer(uint32_t least, uint32_t most) const;
  double real(double most) const;
  uint32_t count() const { return integer(0, INT32_MAX); }
  uint32_t rank_count() const { return integer(1, kMaxRanks); }
  std::set<uint32_t> ranks() const;
  Slots slots(uint32_t least) const;
  uint16_t port() const { return static_cast<uint16_t>(integer(1, UINT16_MAX)); }
  PortRange port_range() const;
  std::chrono::milliseconds duration() const;
  std::chrono::milliseconds timeout() const;  // A duration other than zero.
  std::vector<std::string> command_words() const;
};

}  // namespace ringrun::launcher
