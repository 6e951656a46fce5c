#include "launcher/job/placement.hpp"

#include <algorithm>
#include <numeric>

#include "common/error.hpp"
#include "launcher/hosts/host.hpp"

namespace ringrun::launcher {

std::vector<HostIndex> place_ranks(const std::vector<uint32_t>& slots,
                                   std::optional<uint32_t> rank_count) {
  const uint64_t total = std::accumulate(slots.begin(), slots.end(), uint64_t{0});
  const uint64_t wanted = rank_count ? *rank_count : total;
  if (wanted > total) {
    throw UsageError(
        "-np {} needs {} slots, but the hosts have only {}. Lower -np, or give the hosts more "
        "slots, as in -H host:4, --slots-per-host 4 or Slurm's --ntasks-per-node 4",
        wanted, wanted, total);
  }
  if (wanted > kMaxRanks) throw UsageError("{} ranks are over the limit of {}", wanted, kMaxRanks);
  std::vector<HostIndex> host_of_rank;
  for (HostIndex host = 0; host_of_rank.size() < wanted; ++host) {
    host_of_rank.insert(host_of_rank.end(),
                        std::min<uint64_t>(slots[host], wanted - host_of_rank.size()), host);
  }
  return host_of_rank;
}

}  // namespace ringrun::launcher
