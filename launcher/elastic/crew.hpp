#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "launcher/elastic/host_pool.hpp"

namespace ringrun::launcher {

// Numbers an elastic job's processes in the order of their start. Unlike a rank, it never changes.
using WorkerId = uint32_t;

struct Worker {
  enum class Stage : uint8_t {
    kBusy,     // Starting, or at work in a generation.
    kWaiting,  // For a place in the next generation.
    kEnding,   // The job has no more use for it.
    kGone,
  };

  WorkerId id = 0;
  HostIndex host = 0;
  std::string machine;
  // Its place on the machine, by which a program chooses its GPU.
  uint32_t slot = 0;
  // What its output shows. Workers outside the generation have numbers after those in it.
  uint32_t rank = 0;
  Stage stage = Stage::kBusy;
  bool is_member = false;   // Of the current generation.
  bool is_leaving = false;  // There is no slot for it any more.
  std::optional<uint64_t> commit;
  bool has_made_progress = false;
  // How many workers failed in a row on its host before it started.
  uint32_t strikes = 0;
  std::optional<Clock::time_point> apply_by;  // For a newcomer, until it calls ringrun_init.
  std::optional<Clock::time_point> kill_at;

  bool is_active() const { return stage == Stage::kBusy || stage == Stage::kWaiting; }
};

using Team = std::vector<Worker*>;

// An elastic job's workers, and who of them gets which rank.
class Crew {
 public:
  // It gets the lowest rank and slot that are free.
  Worker& add(HostIndex host, const std::string& machine);
  void remove(Worker& worker);

  // Null for a number that no worker has had.
  Worker* find(WorkerId id);
  uint32_t rank_of(WorkerId id) const { return id < all_.size() ? all_[id].rank : id; }
  // How many there have ever been.
  size_t started() const { return all_.size(); }

  // Those that are not gone, oldest first.
  Team living(const std::function<bool(const Worker&)>& condition = nullptr);
  HostPool::Loads loads() const;

  // Marks the workers for which their hosts have no slots, or which are more than the `most`.
  void fit_to(const std::vector<HostPool::Place>& places, uint32_t most);
  // The member that stays although it is leaving, as no other could pass the job's state on.
  Worker* find_courier();

  // Makes these the members, and sorts them by their new ranks. Returns their positions.
  std::vector<rendezvous::Position> seat(Team& members);

 private:
  std::deque<Worker> all_;
  std::set<WorkerId> living_;
  std::set<uint32_t> ranks_in_use_;
  std::map<std::string, std::set<uint32_t>> slots_in_use_;  // By machine.
};

}  // namespace ringrun::launcher
