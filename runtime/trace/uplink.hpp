#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>

#include "collector/protocol.hpp"
#include "common/fd.hpp"
#include "common/frame.hpp"
#include "rendezvous/ticket.hpp"
#include "runtime/transport/alarm.hpp"

namespace ringrun::trace {

// A rank's link to the collector, and the thread that reads it. Thread-safe; no send ever waits.
//
// Events go to the kernel at once, but with MSG_MORE. So they cost no packet and wake nobody, and
// yet are delivered if the process is killed in the next instant.
class Uplink {
 public:
  // These run on the link's thread.
  class Owner {
   public:
    virtual ~Owner() = default;

    virtual void on_message(const collector::ToRank& message) = 0;
    // Returns the time until the next.
    virtual Clock::duration on_tick() = 0;
    virtual void on_end(const std::string& reason) = 0;
  };

  explicit Uplink(Owner& owner) : owner_(owner) {}
  ~Uplink() { close(); }

  // Without a ticket, the collector runs in this process. What was sent before follows the Hello.
  void open(const std::optional<rendezvous::Ticket>& ticket, uint32_t round);
  void close();

  void send(const collector::FromRank& message);
  // Returns false, and sends nothing, if the collector is too far behind and `may_drop`.
  bool send_events(std::string_view events, bool may_drop);
  // Until the kernel has everything.
  void wait_until_sent(Clock::time_point deadline);

 private:
  void run(const std::optional<rendezvous::Ticket>& ticket, uint32_t round);
  void connect(const std::optional<rendezvous::Ticket>& ticket, uint32_t round);
  void keep(Fd socket);
  void serve();
  void receive();
  void write_unsent(int flags);

  Owner& owner_;
  std::optional<runtime::Alarm> alarm_;
  FrameDecoder decoder_{collector::kFrameLimit};
  std::thread thread_;

  std::mutex mutex_;
  std::condition_variable emptied_;
  Fd socket_;
  std::thread::id serving_;
  bool is_ready_ = false;
  bool has_ended_ = false;
  std::string unsent_;
  uint64_t window_ = 0;
  uint64_t uncredited_ = 0;
};

}  // namespace ringrun::trace
