#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ringrun {

// "1 rank" or "1,024 ranks".
std::string counted(uint64_t count, std::string_view noun);

}  // namespace ringrun
