#pragma once

#include <functional>
#include <set>
#include <vector>

#include "collector/hang_report.hpp"
#include "common/io/loop.hpp"

namespace ringrun::collector {

// Gathers the views for one hang report, for as long as that is worth waiting for.
class Inquiry {
 public:
  // Runs once, from the loop, and may destroy the inquiry.
  using Conclusion = std::function<void(const std::vector<RankView>&)>;

  Inquiry(io::Loop& loop, uint32_t number, std::vector<RankView> ranks, bool has_agents,
          Conclusion conclude);

  uint32_t number() const { return number_; }

  void take_state(uint32_t rank, uint32_t round, State state);
  void take_processes(uint32_t rank, std::string processes);
  // The rank has finalized or exited, and so will not answer.
  void take_departure(uint32_t rank, RankView::Standing standing);

 private:
  void conclude_if_complete();

  uint32_t number_;
  std::vector<RankView> ranks_;
  std::set<uint32_t> awaited_states_;
  std::set<uint32_t> awaited_processes_;
  io::Callback conclude_;
  io::Timer timer_;
};

}  // namespace ringrun::collector
