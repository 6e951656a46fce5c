#include "collector/inquiry.hpp"

namespace ringrun::collector {
namespace {

using Standing = RankView::Standing;

constexpr auto kTimeToAnswer = std::chrono::milliseconds(1500);

}  // namespace

Inquiry::Inquiry(io::Loop& loop, uint32_t number, std::vector<RankView> ranks, bool has_agents,
                 Conclusion conclude)
    : number_(number),
      ranks_(std::move(ranks)),
      conclude_([this, conclude = std::move(conclude)] { conclude(std::exchange(ranks_, {})); }),
      timer_(loop) {
  for (uint32_t rank = 0; rank < ranks_.size(); ++rank) {
    if (ranks_[rank].standing == Standing::kJoined) awaited_states_.insert(rank);
    if (has_agents && ranks_[rank].standing != Standing::kExited) awaited_processes_.insert(rank);
  }
  timer_.start(kTimeToAnswer, conclude_);
  conclude_if_complete();
}

void Inquiry::take_state(uint32_t rank, uint32_t round, State state) {
  if (state.inquiry != number_) return;
  ranks_.at(rank).round = round;
  ranks_.at(rank).state = std::move(state);
  awaited_states_.erase(rank);
  conclude_if_complete();
}

void Inquiry::take_processes(uint32_t rank, std::string processes) {
  if (awaited_processes_.erase(rank) > 0) ranks_[rank].processes = std::move(processes);
  conclude_if_complete();
}

void Inquiry::take_departure(uint32_t rank, Standing standing) {
  if (!ranks_.at(rank).state) ranks_.at(rank).standing = standing;
  awaited_states_.erase(rank);
  if (standing == Standing::kExited) awaited_processes_.erase(rank);
  conclude_if_complete();
}

void Inquiry::conclude_if_complete() {
  if (awaited_states_.empty() && awaited_processes_.empty()) timer_.start({}, conclude_);
}

}  // namespace ringrun::collector
