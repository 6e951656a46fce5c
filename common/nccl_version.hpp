#pragma once

#include <string>

#include "common/format.hpp"

namespace ringrun {

// "2.14.3", from the code that ncclGetVersion gives.
inline std::string nccl_version_text(int code) {
  return formatted("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);
}

}  // namespace ringrun
