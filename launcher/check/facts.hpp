#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ringrun::launcher {

struct Gpu {
  std::string name;
  uint32_t used_mebibytes = 0;
  uint32_t percent_busy = 0;
};

struct RdmaPort {
  std::string name;   // "mlx5_0/1"
  std::string state;  // "ACTIVE"
  std::string rate;   // "200 Gb/sec"
};

// What a worker would find on one host. A text is empty where there is nothing to say.
struct Facts {
  std::string directory_problem;
  std::string program_problem;
  std::vector<Gpu> gpus;
  std::string gpu_problem;
  std::string driver_version;
  uint32_t nccl_version = 0;  // As ncclGetVersion gives it, or 0 if there is no NCCL.
  std::vector<RdmaPort> rdma_ports;
  uint64_t lockable_bytes = 0;
  uint64_t free_shm_bytes = 0;
};

// The whole life of `ringrun --examine DIRECTORY PROGRAM`, which an agent starts as it would a
// worker, so that it has a worker's environment and limits. Prints the encoded Facts.
int print_facts(const std::string& directory, const std::string& program);

}  // namespace ringrun::launcher
