#include "launcher/dry_run.hpp"

#include <algorithm>
#include <numeric>

#include "common/error.hpp"
#include "launcher/job/placement.hpp"
#include "launcher/output/json_reports.hpp"

namespace ringrun::launcher {

std::string dry_run(const Options& options, const HostList& list) {
  std::vector<uint32_t> slots;
  size_t width = 4;
  for (const Host& host : list.hosts) {
    if (host.slots.per_gpu) {
      throw UsageError(
          "--dry-run contacts no host, so it cannot count the GPUs of {}. Give a number of slots, "
          "or use --check",
          host.name);
    }
    slots.push_back(host.slots.count);
    width = std::max(width, host.name.size());
  }
  std::vector<HostIndex> host_of_rank = place_ranks(slots, options.rank_count);
  if (options.is_elastic()) {
    const uint32_t total = std::accumulate(slots.begin(), slots.end(), 0U);
    host_of_rank = place_ranks(slots, std::min(total, options.max_ranks.value_or(total)));
  }
  const std::vector<rendezvous::Position> positions = rendezvous::positions(host_of_rank);
  if (options.json) return placement_json(list.hosts, host_of_rank, positions);

  std::string table =
      formatted("{:>6}  {:{}}  {:>9}  {:>9}\n", "rank", "host", width, "local", "cross");
  for (uint32_t rank = 0; rank < positions.size(); ++rank) {
    const rendezvous::Position& position = positions[rank];
    table += formatted("{:>6}  {:{}}  {:>9}  {:>9}\n", rank, list.hosts[host_of_rank[rank]].name,
                       width, formatted("{} of {}", position.local_rank, position.local_size),
                       formatted("{} of {}", position.cross_rank, position.cross_size));
  }
  return table;
}

}  // namespace ringrun::launcher
