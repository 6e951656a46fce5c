#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "collector/inquiry.hpp"
#include "collector/timeline/director.hpp"
#include "collector/traffic_account.hpp"
#include "common/io/channel.hpp"
#include "common/say.hpp"

namespace ringrun::collector {

// Gathers a job's timelines, traffic and hang reports. It runs beside the rendezvous server, in the
// launcher or in rank 0, and lasts through all attempts.
//
// A rank opens a link to it only once there is something to tell, or when it is summoned.
class Collector final : private Director::Host {
 public:
  struct Settings {
    std::function<void(const std::string&)> say = ringrun::say;
    // Asks the agents, if there are any, for on_processes() of every rank.
    io::Callback look_at_processes;
    bool counts_traffic = false;
  };

  Collector(io::Loop& loop, Settings settings);
  ~Collector() override { close_links(); }

  // What the rendezvous server tells it.
  void begin_attempt(uint32_t attempt, std::vector<std::string> host_of_rank);
  void on_join(uint32_t rank, io::Callback summon);
  void on_leave(uint32_t rank);
  void adopt(io::Stream link);

  // What the launcher tells it.
  void on_exit(uint32_t rank);
  void on_processes(uint32_t rank, std::string description);

  // Says the report, and then calls back. `occasion` completes "hang report on ...".
  void report_hang(const std::string& occasion, io::Callback on_said);

  // Takes in what has arrived, without waiting for more. The account is then complete.
  void close_links();
  const TrafficAccount& account() const { return account_; }

 private:
  struct Rank {
    std::string host;
    RankView::Standing standing = RankView::Standing::kOutside;
    io::Callback summon;  // While it has joined.
    LinkId link = 0;
  };
  struct Stall {
    std::string description;
    std::chrono::milliseconds waited{};
    Clock::time_point seen_at;
  };
  struct Link {
    std::optional<io::Channel<FromRank, ToRank>> channel;
    unsigned pongs = 0;
    ClockOffset::Bounds bounds;
    // From Hello to Goodbye.
    std::optional<Source> source;
    ClockOffset* offset = nullptr;
    Traffic traffic;
  };

  void send(LinkId link, const ToRank& message) override;
  void say(const std::string& text) override { settings_.say(text); }
  void summon() override;
  bool all_have_links() const override;

  void receive(LinkId id, FromRank message);
  void handle(LinkId id, Link& link, Pong pong);
  void handle(LinkId id, Link& link, const Hello& hello);
  void handle(LinkId id, Link& link, Traffic traffic);
  void handle(LinkId id, Link& link, Stalled stalled);
  void handle(LinkId id, Link& link, Goodbye goodbye);
  void handle(LinkId id, Link& link, State state);
  template <class AboutTimeline>
  // NOLINTNEXTLINE(performance-unnecessary-value-param): for Events.
  void handle(LinkId id, Link& /*link*/, AboutTimeline message) {
    director_.handle(id, std::move(message));
  }
  void retire(LinkId id, bool lost, const io::Callback& then);
  void drop(LinkId id);
  void follow_clocks();
  void inquire(io::Callback on_said);
  bool is_new_stall(const std::vector<RankView>& views);
  void conclude_inquiry(const std::vector<RankView>& views);

  io::Loop& loop_;
  Settings settings_;
  uint32_t attempt_ = 0;
  uint32_t first_pid_ = 1;
  std::vector<Rank> ranks_;
  LinkId last_link_ = 0;
  std::map<LinkId, Link> links_;
  std::map<std::string, ClockOffset> offsets_;
  io::Timer ping_timer_{loop_};
  TrafficAccount account_;
  Director director_{loop_, *this};

  std::optional<Inquiry> inquiry_;
  uint32_t inquiries_ = 0;
  std::string occasion_;  // Empty for a stall.
  std::vector<io::Callback> awaiting_report_;
  Stall stall_;  // The latest.
};

// Replaces the file with a timeline of nothing. Throws Error.
void create_empty_timeline(const std::string& path);

}  // namespace ringrun::collector
