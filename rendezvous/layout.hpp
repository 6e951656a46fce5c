#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ringrun::rendezvous {

inline constexpr uint32_t kMaxRanks = 1 << 20;

// One machine of a job: its ranks can share memory.
struct Machine {
  std::string name;
  // Numeric addresses that another machine of the job has reached, best first.
  std::vector<std::string> addresses;
};

struct Layout {
  std::vector<Machine> machines;
  // Machines are numbered in order of their first rank. One machine's ranks need not be adjacent.
  std::vector<uint32_t> machine_of_rank;
};

// A rank's position, in Horovod's terms.
struct Position {
  uint32_t local_rank = 0;
  uint32_t local_size = 0;
  // The machine's index among the `cross_size` machines that have this local rank.
  uint32_t cross_rank = 0;
  uint32_t cross_size = 0;
};

std::vector<Position> positions(const std::vector<uint32_t>& machine_of_rank);

// Consecutive machines that take the same number of consecutive ranks. A regular job is one run,
// so telling every rank the layout costs no more per rank as the job grows.
struct Run {
  uint32_t first_machine = 0;
  uint32_t machines = 0;
  uint32_t ranks_each = 0;
};

std::vector<Run> compress(const std::vector<uint32_t>& machine_of_rank);
std::vector<uint32_t> expand(const std::vector<Run>& runs);

}  // namespace ringrun::rendezvous
