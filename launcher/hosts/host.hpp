#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "rendezvous/layout.hpp"

namespace ringrun::launcher {

inline constexpr uint32_t kMaxHosts = 1 << 16;
using rendezvous::kMaxRanks;

// How many ranks a host takes: a fixed count, or one for each GPU that its agent can see.
struct Slots {
  uint32_t count = 1;
  bool per_gpu = false;
};

struct Host {
  std::string name;  // As listed, without brackets or user.
  Slots slots;
  // Empty or zero where the host list leaves it to the flags and to ssh's configuration.
  std::string user;
  uint16_t port = 0;
  std::string identity_file;
  std::string directory;
};

enum class HostSource : uint8_t { kDefault, kFlag, kFile, kSlurm, kPbs, kLsf, kNodes, kScript };

// Each host stands once, in order of first mention.
struct HostList {
  std::vector<Host> hosts;
  HostSource source = HostSource::kDefault;
  std::vector<std::string> warnings;  // To print before the job starts.
};

}  // namespace ringrun::launcher
