#pragma once

#include <string>

#include "common/format.hpp"

namespace ringrun {

inline constexpr const char* kNcclSoname = "libnccl.so.2";
inline constexpr const char* kNcclLibraryVariable = "RINGRUN_NCCL_LIBRARY";
// Versions are the codes that ncclGetVersion gives.
inline constexpr int kOldestNccl = 21403;

// "2.14.3". Up to 2.8, the code had a digit fewer.
inline std::string nccl_version_text(int code) {
  const int major_unit = code < 10000 ? 1000 : 10000;
  return formatted("{}.{}.{}", code / major_unit, code % major_unit / 100, code % 100);
}

}  // namespace ringrun
