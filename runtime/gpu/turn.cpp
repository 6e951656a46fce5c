#include "runtime/gpu/turn.hpp"

#include <algorithm>
#include <chrono>
#include <random>
#include <thread>

#include "common/interrupt.hpp"

namespace ringrun::gpu {
namespace {

enum class Vote : uint8_t { kBusy, kPresent, kAbsent };

constexpr uint32_t kFirstPauseMicroseconds = 50;
constexpr uint32_t kLongestPauseMicroseconds = 5000;

std::mutex launch_mutex;

}  // namespace

Turn::Turn(runtime::Communicator& peers, bool has_data) : lock_(launch_mutex, std::defer_lock) {
  const std::vector<size_t> one_each(peers.size(), 1);
  std::vector<Vote> votes(peers.size());
  // Members pause alike, and unlike those of the set that they collided with.
  std::minstd_rand random(peers.group().id + 1);
  for (uint32_t limit = kFirstPauseMicroseconds;;) {
    const Vote own = !lock_.try_lock() ? Vote::kBusy : has_data ? Vote::kPresent : Vote::kAbsent;
    peers.allgather(&own, votes.data(), one_each, RINGRUN_UINT8);
    if (std::ranges::count(votes, Vote::kBusy) == 0) break;
    if (lock_) lock_.unlock();
    check_interrupt();
    std::this_thread::sleep_for(std::chrono::microseconds(random() % limit));
    limit = std::min(2 * limit, kLongestPauseMicroseconds);
  }
  for (uint32_t member = 0; member < votes.size(); ++member) {
    if (votes[member] == Vote::kPresent) present_.push_back(member);
  }
}

}  // namespace ringrun::gpu
