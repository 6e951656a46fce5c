#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "launcher/process/spawn.hpp"

namespace ringrun::launcher {

// The whole life of `ringrun --count-gpus`: prints how many GPUs the driver shows this process.
// It is a process of its own because the driver is large, starts threads and can hang.
int print_gpu_count();

// Starts that process, and reads its output. If it has failed, there are no GPUs.
SpawnRequest gpu_count_request(const Environment* environment = nullptr);
uint32_t read_gpu_count(const std::optional<std::string>& output);

}  // namespace ringrun::launcher
