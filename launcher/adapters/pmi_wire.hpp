#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

// The text of the PMI-1 wire protocol, as Flux RFC 13 specifies it.
namespace ringrun::launcher {

// With the terminating null. MPICH sizes its buffers for Hydra's limits, which these are.
inline constexpr size_t kPmiNameLimit = 256;
inline constexpr size_t kPmiKeyLimit = 64;
inline constexpr size_t kPmiValueLimit = 1024;

// One line of NAME=VALUE words. It refers to the line.
class PmiRequest {
 public:
  explicit PmiRequest(std::string_view line);

  // Empty if the line has no such word.
  std::string_view operator[](std::string_view name) const;

 private:
  std::map<std::string_view, std::string_view> fields_;
};

// The value of PMI_process_mapping, which tells MPI which ranks share a machine. If it is too long
// it is empty, and MPI compares host names instead.
std::string pmi_process_mapping(const std::vector<uint32_t>& machine_of_rank);

}  // namespace ringrun::launcher
