#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cache/hints.hpp"
#include "launcher/job/assignment.hpp"
#include "launcher/protocol.hpp"
#include "rendezvous/protocol.hpp"

namespace ringrun::launcher {

// All that a Job does to the world. None of these calls back into the job.
class Effects {
 public:
  struct Listening {
    uint16_t port = 0;
    std::vector<Interface> interfaces;
  };

  virtual ~Effects() = default;

  // Stands still while the job is suspended.
  virtual Clock::time_point now() = 0;

  // Adds the host to the plan's, and logs in.
  virtual void connect(const PlannedHost& host) = 0;
  virtual void send(HostIndex host, const ToAgent& message) = 0;
  // Cuts the connection. Nothing more is heard of the host.
  virtual void disconnect(HostIndex host) = 0;
  // What the host's login has printed so far.
  virtual std::vector<std::string> login_messages(HostIndex host) = 0;

  virtual cache::RouteHints route_hints(HostIndex host) = 0;
  virtual void remember(HostIndex host, const cache::RouteHints& hints) = 0;

  // These three throw Error.
  virtual Listening listen(Reach reach) = 0;
  // Begins a generation.
  virtual void prepare_for_workers(const Arrangement& arrangement) = 0;
  virtual void extend_logs(size_t rank_count) = 0;

  // For an elastic job's workers.
  virtual void admit(uint32_t worker, const rendezvous::Admit& admit) = 0;
  virtual void dismiss(uint32_t worker) = 0;
  virtual void request_resize() = 0;
  virtual void finish_lines(uint32_t rank) = 0;

  virtual void announce_exit(uint32_t rank) = 0;
  virtual void abort_collectives(const std::string& reason) = 0;
  // `occasion` completes "hang report on ...". Returns whether Job::on_hang_reported() will follow.
  virtual bool report_hang(const std::string& occasion) = 0;

  virtual bool output_is_pending() = 0;
  virtual void notice(const std::string& text) = 0;
  virtual void verbose(const std::string& text) = 0;
  // A line for a terminal only, replaced by the next; empty to clear it.
  virtual void status(const std::string& text) = 0;
};

}  // namespace ringrun::launcher
