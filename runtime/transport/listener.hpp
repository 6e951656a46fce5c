#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include "common/auth.hpp"
#include "common/crowd.hpp"
#include "common/fd.hpp"
#include "runtime/monitor.hpp"
#include "runtime/transport/alarm.hpp"

namespace ringrun::runtime {

// Who is calling, and for which group.
struct CallerId {
  uint32_t group = 0;
  uint32_t rank = 0;
};

// The caller's side of what a Listener expects. Once this returns, take() has the connection.
// An abort ends the wait for a listener that is frozen or cut off.
void introduce(int socket, const Credentials& credentials, CallerId id, Monitor& monitor);

// Accepts and authenticates connections on a thread of its own, so that a caller never waits for
// this rank's program, nor behind a stranger. Each arrival wakes the monitor's subscribers.
class Listener {
 public:
  // `ranks` is how many rightful callers there can be at once.
  Listener(Fd socket, Credentials credentials, size_t ranks, Monitor& monitor);
  ~Listener();
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;

  // The caller's non-blocking socket, or none if it has not called yet.
  Fd take(CallerId id);

 private:
  struct Visitor {
    Fd socket;
    Handshake handshake;
    Clock::time_point came;
    std::string received;

    Clock::time_point deadline() const;
  };

  void serve();
  // Returns false if the next caller has to wait.
  bool accept_visitor();
  // Returns whether the visitor has more to say.
  bool hear(Visitor& visitor);
  void admit(Visitor& visitor);

  Fd socket_;
  Credentials credentials_;
  size_t ranks_;
  Crowd crowd_;
  Monitor& monitor_;
  std::list<Visitor> visitors_;  // Oldest first.
  Clock::time_point paused_until_;
  std::mutex mutex_;
  std::map<std::pair<uint32_t, uint32_t>, Fd> admitted_;
  std::atomic<bool> stopping_ = false;
  Alarm alarm_;
  std::thread thread_;
};

}  // namespace ringrun::runtime
