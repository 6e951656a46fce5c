#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "collector/protocol.hpp"
#include "collector/source.hpp"

namespace ringrun::collector {

// What the ranks of a job have sent.
class TrafficAccount {
 public:
  struct Bytes {
    uint64_t payload = 0;
    uint64_t protocol = 0;

    Bytes& operator+=(const Bytes& more);
  };
  using ByVia = std::array<Bytes, kViaNames.size()>;
  struct Host {
    std::string name;
    ByVia sent;
  };
  using Route = std::tuple<uint32_t, uint32_t, Via>;  // From, to and via.

  // A rank that was `lost` has not told its last second.
  void add(const Source& source, const Traffic& traffic, bool lost);

  bool is_complete() const { return lost_ranks_.empty(); }
  const ByVia& total() const { return total_; }
  // The least payload that the collectives on host memory could have taken. None for NCCL.
  const std::array<uint64_t, 2>& minimum() const { return minimum_; }
  std::vector<Host> hosts() const;
  const std::map<Route, Bytes>& routes() const { return routes_; }

  // For --traffic.
  std::string table() const;

 private:
  struct HostTotal {
    uint32_t first_rank;
    ByVia sent;
  };

  std::set<uint32_t> lost_ranks_;
  ByVia total_;
  std::array<uint64_t, 2> minimum_{};
  std::map<std::string, HostTotal> hosts_;
  std::map<Route, Bytes> routes_;
};

}  // namespace ringrun::collector
