#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "rendezvous/ticket.hpp"
#include "runtime/trace/meter.hpp"
#include "runtime/trace/recorder.hpp"
#include "runtime/trace/uplink.hpp"

namespace ringrun::trace {

// For every hang report of this process, from any thread. Null for none.
void set_stack_provider(const char* (*provider)());

// A rank's side of the timeline, the traffic account and the hang report. Thread-safe. It has no
// thread and no connection until one of them is asked for.
class Tracer final : private Uplink::Owner {
 public:
  using Witness = std::function<std::vector<collector::SetState>()>;

  // Without a ticket, the job is this process alone.
  explicit Tracer(std::optional<rendezvous::Ticket> ticket) : ticket_(std::move(ticket)) {}
  ~Tracer() override;

  Meter& meter() { return meter_; }
  Recorder& recorder() { return recorder_; }

  // These two may come in either order.
  void on_joined(uint32_t round);
  void on_summon();

  // These return once the collector has done as asked, and throw Error if it cannot.
  void start_timeline(const std::string& path, bool mark_cycles);
  void stop_timeline();
  // Starts the one that HOROVOD_TIMELINE names, if any.
  void start_configured_timeline();

  // Sets what says which operations are pending. Once this returns, the last is no longer running.
  void set_witness(Witness witness);
  // Has the collector report on the whole job, and waits for that for at most `patience`.
  void report_stall(Clock::duration patience);

 private:
  static void say_goodbye_at_exit();

  void open_link();
  template <class Request>
  uint32_t post(Request request);
  std::string await(uint32_t request, Clock::time_point deadline = kNoDeadline);
  void say_goodbye();
  void send_traffic();

  void on_message(const collector::ToRank& message) override;
  Clock::duration on_tick() override;
  void on_end(const std::string& reason) override;
  void follow(collector::Record order);
  void answer(collector::Inquire inquire);

  const std::optional<rendezvous::Ticket> ticket_;
  Meter meter_;
  Uplink uplink_{*this};
  Recorder recorder_{uplink_};

  std::atomic<bool> has_said_goodbye_ = false;

  std::mutex mutex_;
  std::condition_variable answered_;
  std::optional<uint32_t> round_;
  bool is_summoned_ = false;
  bool is_open_ = false;
  std::optional<std::string> end_reason_;
  uint32_t requests_ = 0;
  std::map<uint32_t, std::optional<std::string>> errors_;  // By request that is waited for.
  collector::Traffic reported_;

  std::mutex witness_mutex_;
  Witness witness_;
};

}  // namespace ringrun::trace
