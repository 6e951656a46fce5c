#include "rendezvous/layout.hpp"

#include <algorithm>

#include "common/error.hpp"

namespace ringrun::rendezvous {

std::vector<Position> positions(const std::vector<uint32_t>& machine_of_rank) {
  std::vector<std::vector<uint32_t>> ranks_of_machine;
  for (uint32_t rank = 0; rank < machine_of_rank.size(); ++rank) {
    const uint32_t machine = machine_of_rank[rank];
    if (machine >= ranks_of_machine.size()) ranks_of_machine.resize(machine + 1);
    ranks_of_machine[machine].push_back(rank);
  }

  std::vector<Position> result(machine_of_rank.size());
  std::vector<uint32_t> machines_with_local_rank;
  for (const auto& ranks : ranks_of_machine) {
    const auto local_size = static_cast<uint32_t>(ranks.size());
    if (local_size > machines_with_local_rank.size()) machines_with_local_rank.resize(local_size);
    for (uint32_t local_rank = 0; local_rank < local_size; ++local_rank) {
      result[ranks[local_rank]] = {local_rank, local_size, machines_with_local_rank[local_rank]++};
    }
  }
  for (Position& position : result) {
    position.cross_size = machines_with_local_rank[position.local_rank];
  }
  return result;
}

std::vector<Run> compress(const std::vector<uint32_t>& machine_of_rank) {
  std::vector<Run> runs;
  for (auto first = machine_of_rank.begin(); first != machine_of_rank.end();) {
    const uint32_t machine = *first;
    const auto end = std::find_if(first, machine_of_rank.end(),
                                  [machine](uint32_t other) { return other != machine; });
    const auto ranks = static_cast<uint32_t>(end - first);
    if (!runs.empty() && runs.back().ranks_each == ranks &&
        runs.back().first_machine + runs.back().machines == machine) {
      ++runs.back().machines;
    } else {
      runs.push_back({machine, 1, ranks});
    }
    first = end;
  }
  return runs;
}

std::vector<uint32_t> expand(const std::vector<Run>& runs) {
  std::vector<uint32_t> machine_of_rank;
  for (const Run& run : runs) {
    const uint64_t ranks = uint64_t{run.machines} * run.ranks_each;
    if (ranks == 0 || run.first_machine >= kMaxRanks) throw Error("the job's layout is damaged");
    if (ranks > kMaxRanks - machine_of_rank.size()) {
      throw Error("the job is over the limit of {} ranks", kMaxRanks);
    }
    for (uint32_t index = 0; index < run.machines; ++index) {
      machine_of_rank.insert(machine_of_rank.end(), run.ranks_each, run.first_machine + index);
    }
  }
  return machine_of_rank;
}

}  // namespace ringrun::rendezvous
