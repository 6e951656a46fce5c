#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "launcher/job/effects.hpp"
#include "launcher/job/fleet.hpp"
#include "launcher/job/outcome.hpp"
#include "launcher/job/restarts.hpp"
#include "launcher/job/startup.hpp"
#include "launcher/job/verdict.hpp"

namespace ringrun::launcher {

class Elastic;

// A job's life as a state machine: events come in, and Effects go out. It owns no process, socket
// or clock, so tests can drive thousands of hosts through it.
class Job final : private Fleet {
 public:
  Job(const Plan& plan, Effects& effects);
  ~Job() override;

  void on_connected(HostIndex host);
  void on_message(HostIndex host, const FromAgent& message);
  // The host's channel has ended, or never opened. `reason` matters if that was not expected.
  void on_closed(HostIndex host, const std::string& reason);
  void on_signal(int signal);
  void on_blame(uint32_t culprit);
  void on_stall(uint32_t culprit, const std::string& reason);
  void on_abandon(uint32_t rank, const std::string& reason);
  void on_output_written();
  void on_hang_reported();
  // Ends the job, or this attempt at it, unless something else already has.
  void fail(Cause cause) override;

  // Takes the events that only an elastic job has. Null for any other.
  Elastic* elastic() { return elastic_.get(); }
  // For a worker as its agent names it: what its output shows, and its rank if it has one.
  uint32_t label_of(uint32_t worker) const;
  std::optional<uint32_t> rank_of(uint32_t worker) const;

  // Call on_time() at this moment. Any event may move it.
  Clock::time_point next_alarm() const;
  void on_time();

  bool is_over() const { return is_over_; }
  const Outcome& outcome() const { return outcome_; }

 private:
  enum class Link : uint8_t { kLoggingIn, kConnected, kFinished, kClosed };
  struct HostState {
    Link link = Link::kLoggingIn;
    Pulse pulse;
    size_t running_ranks = 0;
    bool has_surveyed = false;
    bool is_let_go = false;
  };
  enum class Alarm : uint8_t {
    kBeat,
    kStatus,
    kStart,
    kTimeout,
    kIdle,
    kVerdict,
    kStop,
    kGiveUp,
    kFence,
    kDesertion,
    kRestart
  };

  static constexpr Duration kStatusInterval{1000};

  void handle(HostIndex host, const Survey& survey);
  void handle(HostIndex host, const Routes& routes);
  void handle(HostIndex host, const Exited& exit);
  void handle(HostIndex host, const Problem& problem);
  void handle(HostIndex host, Signalled signalled);
  void handle(HostIndex host, Finished finished);
  void handle(HostIndex host, const Notice& notice);
  void handle(HostIndex host, const Output& output);
  void handle(HostIndex host, const StoreRequest& request);
  void handle(HostIndex host, const Fence& fence);
  void handle(HostIndex host, const Aborted& aborted);
  void handle(HostIndex host, Drained drained);
  template <class Other>
  void handle(HostIndex /*host*/, const Other& /*not for the job*/) {}

  HostIndex enlist(const PlannedHost& host) override;
  void let_go(HostIndex host) override;
  void release() override;

  // Turns an Error into the job's failure.
  void attempt(const std::function<void()>& step);
  void fail_on(HostIndex host, Cause cause);
  void record_exit(HostIndex host, const Exited& exit);
  void conclude_if_over();
  void check_ownership(HostIndex host, uint32_t rank) const;
  void start_ranks_if_ready();
  void seek_verdict();
  void end_from_outside(int signal, std::optional<HostIndex> receiver);
  bool settle(Cause cause);
  void stop(Stop order);
  void disconnect(HostIndex host);
  void close(HostIndex host);
  void broadcast(const ToAgent& message);
  // The same, and logins that are still under way are cut.
  void broadcast_last(const ToAgent& message);

  bool is_restarting() const { return attempt_cause_.has_value(); }
  bool recover(const Cause& cause);
  bool has_rank_on(HostIndex host) const;
  bool replace(HostIndex host);
  void end_attempt(const Cause& cause);
  void survey_again();
  void forget_attempt();

  void end_worker(HostIndex host, const Exited& exit);
  bool lose_signalled_host(HostIndex host, int signal);
  void note_use_of_adapter();

  void check_for_desertion(const Exited& exit);
  void end_for_desertion();
  void report_open_fence();
  void fail_for(uint32_t rank, int status, const std::string& deed);

  void set_alarm(Alarm alarm, Duration delay);
  void ring(Alarm alarm);
  void beat();
  void show_status();
  void time_out_start();
  void time_out(const std::string& flag, const std::string& message);
  void report_hang_on_request();
  void check_idleness();
  void give_up();
  std::vector<std::string> awaited_hosts() const;

  const Plan& plan_;
  Effects& effects_;
  std::vector<HostState> hosts_;
  size_t open_hosts_;
  Outcome outcome_;
  Restarts restarts_;
  std::unique_ptr<Elastic> elastic_;

  // These belong to one attempt.
  std::unique_ptr<Startup> startup_;  // An elastic job has none.
  std::unique_ptr<Verdict> verdict_;
  rendezvous::Store store_{0};
  std::optional<uint32_t> deserter_;
  size_t exited_ranks_ = 0;
  Clock::time_point attempt_began_;
  std::optional<Cause> attempt_cause_;  // From its failure until the next has started.

  std::map<Alarm, Clock::time_point> alarms_;
  Clock::time_point began_;
  Clock::time_point last_output_;
  bool is_abandoned_ = false;
  bool is_released_ = false;
  bool is_stopping_ = false;
  bool is_over_ = false;
  bool stops_after_report_ = false;
};

}  // namespace ringrun::launcher
