#include "common/crowd.hpp"

#include <unistd.h>

#include <algorithm>

namespace ringrun {
namespace {

using namespace std::chrono_literals;

// A rank on a busy host may be slow to answer. But once one caller has overstayed, there are
// strangers about, and a rightful caller may be queueing behind hundreds.
constexpr auto kChance = 1000ms;
constexpr auto kChanceUnderSiege = 100ms;

}  // namespace

// A process has up to three listeners.
Crowd::Crowd() : capacity_(std::clamp(::getdtablesize() / 8, 8, 4096)) {}

Crowd::Verdict Crowd::judge(size_t size, Clock::time_point oldest) {
  if (size < capacity_) return Verdict::kAccept;
  const auto now = Clock::now();
  if (now - oldest < (now < under_siege_until_ ? kChanceUnderSiege : kChance))
    return Verdict::kWait;
  under_siege_until_ = now + kChance;
  return Verdict::kDropOldestAndAccept;
}

}  // namespace ringrun
