#pragma once

#include <cstddef>
#include <cstdint>

#include "common/net.hpp"

namespace ringrun {

// Keeps the callers that a listener has not yet recognised from using up its process's
// descriptors. When there are too many, the next waits in the kernel's queue, and the oldest is
// dropped once it has had its chance. So a burst of rightful callers loses nobody.
class Crowd {
 public:
  enum class Verdict : uint8_t { kAccept, kDropOldestAndAccept, kWait };

  Crowd();

  // Before accepting a caller, beside `size` others of which the oldest came at `oldest`.
  Verdict judge(size_t size, Clock::time_point oldest);

 private:
  size_t capacity_;
  Clock::time_point under_siege_until_;
};

// How long a listener waits before it asks again, or after it has found no descriptor.
inline constexpr std::chrono::milliseconds kAcceptRetryDelay{10};

}  // namespace ringrun
