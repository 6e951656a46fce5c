#pragma once

#include <map>
#include <optional>
#include <thread>

#include "common/io/secure_socket.hpp"
#include "rendezvous/meeting/protocol.hpp"
#include "rendezvous/server.hpp"

namespace ringrun::rendezvous {

// Rank 0's stand-in for the launcher: a thread that learns the layout from the arriving tasks,
// and then runs the rendezvous server. Rank 0 arrives like any other task.
class MeetingHost {
 public:
  struct Settings {
    Task task;
    Secret secret;
    PortRange ports;
    std::chrono::seconds timeout;
  };

  MeetingHost(Fd listening, Settings settings);
  // Waits until every task that was admitted has exited, or closed its connection.
  ~MeetingHost() { thread_.join(); }

 private:
  struct Guest {
    std::optional<io::Channel<FromGuest, ToGuest>> channel;
    std::optional<uint32_t> rank;
  };

  void greet(Fd socket);
  void on_arrival(Guest& guest, const Arrival& arrival);
  void on_exit(uint64_t id);
  void admit_all();
  void refuse_all(const std::string& reason);
  void close_doors(const Admission& answer);
  std::string describe_absence() const;

  Settings settings_;
  io::Loop loop_;
  std::optional<io::Listener> door_;
  io::Timer deadline_{loop_};
  uint64_t next_guest_ = 0;
  std::map<uint64_t, Guest> guests_;
  std::map<uint32_t, Arrival> arrivals_;
  collector::Collector collector_{loop_, {}};
  std::optional<Server> server_;
  std::optional<io::Listener> server_door_;
  std::thread thread_;
};

}  // namespace ringrun::rendezvous
