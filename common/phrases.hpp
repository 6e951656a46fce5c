#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ringrun {

// "1 rank" or "1,024 ranks".
std::string counted(uint64_t count, std::string_view noun);

// "a, b, c and 5 more".
std::string abridged(const std::vector<std::string>& names);

// "30 s" or "0.5 s".
std::string in_seconds(std::chrono::milliseconds duration);

}  // namespace ringrun
