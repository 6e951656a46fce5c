#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "rendezvous/protocol.hpp"

namespace ringrun::rendezvous {

using ConnectionId = uint64_t;
using BlameCallback = std::function<void(uint32_t culprit)>;
using StallCallback = std::function<void(uint32_t culprit, const std::string& reason)>;

// What the rendezvous server knows about one generation of a job: who has joined, what they
// published and who waits for whom. Messages in, messages out, with no I/O.
class Registry {
 public:
  using Send = std::function<void(ConnectionId, const ToWorker&)>;

  Registry(Layout layout, uint32_t generation, Send send, BlameCallback on_blame,
           StallCallback on_stall = {});

  void receive(ConnectionId connection, const FromWorker& message);
  void disconnect(ConnectionId connection);
  // Nothing unless it has joined.
  std::optional<uint32_t> rank_of(ConnectionId connection) const;
  bool is_connected(uint32_t rank) const { return processes_[rank].connected; }

  // The rank's process has ended, whether or not it ever joined.
  void rank_exited(uint32_t rank);
  // Aborts every round, future ones included. Only the first reason counts.
  void abort(const std::string& reason);

 private:
  struct Waiter {
    ConnectionId connection;
    uint32_t request;
  };
  struct Member {
    std::optional<ConnectionId> connection;
    bool departed = false;
    std::map<std::string, std::string> values;
    std::multimap<std::string, Waiter> waiters;
    std::set<uint32_t> watchers;  // Ranks on other machines that want to hear of its departure.
  };
  struct OpenSurvey {
    uint32_t number;
    Waiter asker;
    std::set<uint32_t> awaited;
    std::map<uint32_t, std::string> answers;
  };
  struct GroupWatch {
    std::vector<bool> is_member;
    std::set<uint32_t> watchers;
    std::optional<uint32_t> first_to_leave;
  };
  struct Round {
    std::vector<Member> members;
    size_t departures = 0;
    std::optional<std::string> abort_reason;
    std::map<uint32_t, GroupWatch> groups;
    std::optional<OpenSurvey> survey;
  };
  struct Seat {
    ConnectionId connection;
    uint32_t round;
    uint32_t rank;
  };
  struct Process {
    uint32_t joins = 0;
    bool connected = false;
    bool exited = false;
  };

  void handle(ConnectionId connection, const Join& join);
  void handle(ConnectionId connection, const Put& put);
  void handle(ConnectionId connection, const Get& get);
  void handle(ConnectionId connection, const Locate& locate);
  void handle(ConnectionId connection, const Blame& blame);
  void handle(ConnectionId connection, const Stall& stall);
  void handle(ConnectionId connection, const Survey& survey);
  void handle(ConnectionId connection, const Answer& answer);
  void handle(ConnectionId connection, const CloseSurvey& close);
  void handle(ConnectionId connection, const WatchGroup& watch);
  void handle(ConnectionId connection, const Abandon& abandon);
  static void handle(ConnectionId connection, const Divert& divert);
  static void handle(ConnectionId connection, const Apply& apply);
  static void handle(ConnectionId connection, const Committed& committed);

  Round& open_round(uint32_t number);
  const Seat& seat_of(ConnectionId connection) const;
  uint32_t checked_rank(uint32_t rank) const;
  std::vector<uint32_t> checked_ranks(const RankList& ranks) const;
  Member& watch(const Seat& watcher, uint32_t rank);
  GroupWatch begin_watch(const Round& round, const RankList& ranks) const;
  void close_survey(Round& round);
  const std::string& host_of(uint32_t rank) const;
  void depart(Round& round, uint32_t rank);
  void abort(Round& round, const std::string& reason);
  void notify(const Member& member, const ToWorker& message);

  Layout layout_;
  std::vector<Run> runs_;
  std::vector<std::vector<uint32_t>> ranks_of_machine_;
  uint32_t generation_;
  Send send_;
  BlameCallback on_blame_;
  StallCallback on_stall_;
  uint32_t surveys_ = 0;

  std::vector<Process> processes_;
  std::map<uint32_t, Round> rounds_;
  std::unordered_map<ConnectionId, Seat> seats_;
  std::optional<std::string> abort_reason_;
};

}  // namespace ringrun::rendezvous
