#pragma once

// The statuses that ringrun's programs give by themselves. Any other is a rank's.
namespace ringrun {

inline constexpr int kUsageStatus = 2;
inline constexpr int kTimeoutStatus = 124;
inline constexpr int kLaunchFailureStatus = 125;
inline constexpr int kNotExecutableStatus = 126;
inline constexpr int kNotFoundStatus = 127;

constexpr int status_of_signal(int signal) { return 128 + signal; }

}  // namespace ringrun
