#include "launcher/hosts/sources.hpp"

#include <algorithm>

#include "launcher/hosts/hostfile.hpp"
#include "launcher/hosts/schedulers.hpp"
#include "launcher/hosts/siblings.hpp"

namespace ringrun::launcher {

HostList resolve_hosts(const Options& options, const Environment& environment) {
  refuse_sibling_launchers(environment);
  const auto finish = [&](Roster roster, HostSource source, std::string_view place) {
    return reading(place, [&] { return std::move(roster).finish(source, options.slots_per_host); });
  };
  if (options.hosts) {
    Roster roster = reading("-H", [&] { return read_host_list(*options.hosts); });
    return finish(std::move(roster), HostSource::kFlag, "-H");
  }
  if (options.hostfile) {
    return finish(read_hostfile(*options.hostfile), HostSource::kFile, *options.hostfile);
  }

  HostList list{
      .hosts = {{.name = "localhost", .slots = options.slots_per_host.value_or(Slots{})}}};
  if (auto allocation = find_allocation(environment)) {
    list = finish(std::move(allocation->roster), allocation->source, allocation->variable);
  }
  // A lone host takes all of -np even in an allocation: one-node job scripts for horovodrun, which
  // ignores the scheduler, commonly ask for one task and several GPUs.
  if (list.hosts.size() == 1 && !options.slots_per_host) {
    uint32_t& count = list.hosts.front().slots.count;
    const uint32_t fewest = options.fewest_ranks();
    const uint32_t usual = options.is_elastic() ? options.max_ranks.value_or(fewest) : 1;
    count = std::max(count, options.rank_count.value_or(usual));
  }
  return list;
}

std::optional<std::string> idle_gpu_notice(const HostList& list, const Options& options,
                                           const Environment& environment) {
  if (list.source == HostSource::kNodes) return std::nullopt;  // Several may share a host.
  const uint32_t gpus = allocated_gpus_per_host(list, environment);
  uint32_t unplaced = options.rank_count.value_or(UINT32_MAX);
  uint64_t idle = 0;
  for (const Host& host : list.hosts) {
    const uint32_t ranks = std::min(host.slots.per_gpu ? gpus : host.slots.count, unplaced);
    unplaced -= ranks;
    idle += gpus - std::min(ranks, gpus);
  }
  if (idle == 0) return std::nullopt;
  const uint64_t allocated = uint64_t{gpus} * list.hosts.size();
  const bool too_few_ranks = options.rank_count.value_or(UINT32_MAX) < allocated;
  return formatted("{} of the {} allocated GPUs will be idle; for one rank on each, use {}{}", idle,
                   allocated,
                   list.source == HostSource::kFlag ? "-H HOST:gpu" : "--slots-per-host gpu",
                   too_few_ranks ? " without -np" : "");
}

}  // namespace ringrun::launcher
