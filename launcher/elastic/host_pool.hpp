#pragma once

#include <list>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "launcher/job/fleet.hpp"
#include "launcher/job/startup.hpp"

namespace ringrun::launcher {

// The hosts that an elastic job may use. It logs in to as many as are wanted, has each probed
// before it takes workers, and lets those that fail rest.
class HostPool {
 public:
  struct Place {
    HostIndex host = 0;
    uint32_t slots = 0;  // None once the host is no longer listed.
    bool takes_workers = false;
  };
  // How many workers each host has.
  using Loads = std::map<HostIndex, uint32_t>;

  HostPool(const Plan& plan, Effects& effects, Fleet& fleet);

  void on_listed(const std::vector<Host>& hosts);
  void on_survey(HostIndex host, const Survey& survey);
  void on_routes(HostIndex host, const Routes& routes);
  // Returns false if the pool had already let the host go.
  bool on_failure(HostIndex host, const Cause& cause);
  // The host keeps its workers, but gets no new ones for now.
  void rest(HostIndex host);

  void review(uint32_t wanted_slots, const Loads& loads);
  // When review() is due even if nothing happens.
  Clock::time_point deadline() const;

  // The hosts that are ready, in the order in which they were first listed.
  std::vector<Place> places() const;
  // The hosts that are on their way to being ready.
  std::vector<std::string> pending() const;
  // Whether more hosts can turn up later.
  bool may_grow() const;
  const std::optional<Cause>& last_failure() const { return last_failure_; }

  const std::string& machine_of(HostIndex host) const {
    return logged_in_.at(host)->survey.machine;
  }
  Arrangement arrange(std::vector<HostIndex> host_of_rank) const;

 private:
  enum class Stage : uint8_t { kIdle, kLoggingIn, kSurveyed, kReady };
  struct Entry {
    PlannedHost planned;
    Stage stage = Stage::kIdle;
    HostIndex index = 0;  // Of its latest login.
    uint32_t missed_listings = 0;
    uint32_t rests = 0;
    std::optional<Clock::time_point> rests_until;
    Clock::time_point login_deadline;
    Survey survey;
    bool owes_routes = false;
    Endpoint rendezvous;
  };
  struct Route {
    rendezvous::Machine machine;
    std::string interface;
  };

  static bool is_listed(const Entry& entry);
  static uint32_t slots_of(const Entry& entry);
  void begin_rest(Entry& entry);
  void let_go(Entry& entry);
  void log_in(uint32_t wanted_slots, const Loads& loads);
  void begin_probe();
  void end_probe();
  void blame_for_probe(const std::string& error);

  const Plan& plan_;
  Effects& effects_;
  Fleet& fleet_;
  std::list<Entry> entries_;
  std::map<HostIndex, Entry*> logged_in_;
  std::map<std::string, Route> routes_;  // By machine identity.
  std::optional<Cause> last_failure_;
  std::minstd_rand jitter_;

  // New hosts are probed in a ring with one host that is ready, one such ring at a time.
  std::vector<HostIndex> ring_;
  Outcome findings_;
  std::optional<Startup> probe_;
};

}  // namespace ringrun::launcher
