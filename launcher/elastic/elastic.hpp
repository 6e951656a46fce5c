#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "launcher/elastic/crew.hpp"
#include "launcher/elastic/host_pool.hpp"

namespace ringrun::launcher {

// The part of an elastic Job that decides which workers run, and which form the next generation.
//
// Events only take note, and review() draws the conclusions. A generation lasts until each of its
// members has either applied for the next or ended, so no survivor's commit is passed over.
class Elastic {
 public:
  // Keeps the current generation's ranks, and the earlier generations, in `outcome`.
  Elastic(const Plan& plan, Effects& effects, Fleet& fleet, Outcome& outcome);

  void on_listed(const std::vector<Host>& hosts);
  void on_survey(HostIndex host, const Survey& survey);
  void on_routes(HostIndex host, const Routes& routes);
  void on_host_failure(HostIndex host, const Cause& cause);
  void on_drained(HostIndex host);
  // Returns the exit under the worker's rank, if it was a member. Throws Error.
  std::optional<Exited> on_exit(HostIndex host, Exited exit);
  void on_application(WorkerId id);
  void on_commit(WorkerId id, uint64_t commit);
  // `stall` is the reason, if the culprit is alive but kept the others waiting too long.
  void on_blame(uint32_t rank, const std::string& stall);
  // The ranks have met through an adapter, which knows no generations. Throws Error if it is too
  // late to keep the job at its first size.
  void pin();
  bool is_pinned() const { return is_pinned_; }

  Clock::time_point review_due() const { return review_due_; }
  void review();

  // What a worker's output shows, and its rank if it has one.
  uint32_t label_of(WorkerId id) const { return crew_.rank_of(id); }
  std::optional<uint32_t> rank_of(WorkerId id) const;
  // What the job is waiting for, if it is.
  const std::string& awaited() const { return awaited_; }

 private:
  using Stage = Worker::Stage;
  enum class Wait : uint8_t { kNothing, kMembers, kSlots, kOutput, kCompany };
  // After this many failures in a row with no progress, a host gets no more new workers.
  static constexpr uint32_t kMostStrikes = 3;

  // Failures: elastic.cpp.
  void review_by(Clock::time_point time) { review_due_ = std::min(review_due_, time); }
  void review_soon() { review_by(effects_.now()); }
  void note_failure(const Worker& worker, const Cause& cause);
  void note_strike(const Worker& worker, const Cause& cause);
  void end(Worker& worker, int signal);
  // For a worker that has not done its `deed` in time.
  void expel(Worker& worker, std::string_view deed);
  void kill_the_overdue();
  bool can_go_on();
  void finish();
  void give_up(const std::string& reason, const std::optional<Cause>& cause);
  std::string name_of(const Worker& worker) const;

  // Generations: generations.cpp.
  bool has_waited(Wait wait, Duration limit, const std::string& for_what);
  void found();
  void hire();
  void consider_resize();
  void await_members(const Team& late);
  void regroup();
  void await_slots(size_t ready);
  bool has_all_output(const Team& members);
  bool count_reset(const Team& members);
  void begin_generation(Team members);
  void install(const Team& members, const Arrangement& arrangement);
  void admit(const std::vector<rendezvous::Position>& positions);
  Duration patience() const;

  const Plan& plan_;
  const Options& options_;
  Effects& effects_;
  Fleet& fleet_;
  Outcome& outcome_;
  HostPool pool_;
  Crew crew_;
  Clock::time_point review_due_;

  Wait wait_ = Wait::kNothing;
  Clock::time_point waiting_since_;
  std::string awaited_;
  bool has_told_of_wait_ = false;

  // These belong to one generation.
  uint32_t generation_ = 0;
  Team members_;  // By rank.
  std::optional<Cause> failure_;
  const Worker* suspect_ = nullptr;
  bool wants_resize_ = false;
  std::optional<std::set<HostIndex>> undrained_;

  bool has_applicants_ = false;
  bool has_admitted_ = false;
  bool is_pinned_ = false;
  const Worker* finisher_ = nullptr;  // The first member to exit with 0.
  bool is_done_ = false;

  std::optional<uint64_t> commit_;
  std::optional<uint64_t> commit_at_reset_;
  uint32_t resets_ = 0;
  uint32_t fruitless_resets_ = 0;
  uint32_t doubtful_resets_ = 0;
  size_t size_to_refill_ = 0;
  std::map<HostIndex, uint32_t> strikes_;
  std::optional<Cause> last_strike_;  // Of a host that rests for it, until the next commit.
};

}  // namespace ringrun::launcher
