// Restarts and elastic jobs, with pretend agents and workers that answer the job's orders.
#include <algorithm>
#include <csignal>
#include <random>

#include "common/format.hpp"
#include "launcher/elastic/elastic.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/launcher/simulation.hpp"

namespace ringrun::launcher {
namespace {

using namespace std::chrono_literals;

class Cluster {
 public:
  struct Process {
    HostIndex host = 0;
    std::optional<uint64_t> commit;
    bool is_waiting = false;
  };

  Cluster(uint32_t hosts, uint32_t slots, Options options) : sim(hosts, slots, std::move(options)) {
    settle();
  }

  // Lets the time pass, while the agents answer at once.
  void settle(Duration time = 0s) {
    const Clock::time_point end = sim.now() + time;
    for (answer(); sim.now() < end; answer()) {
      sim.advance(std::chrono::ceil<Duration>(std::min(end, sim.job.next_alarm()) - sim.now()));
    }
  }

  void answer() {
    for (bool has_acted = true; std::exchange(has_acted, false);) {
      sim.advance(0s);
      for (HostIndex host = 0; host < sim.plan().hosts.size(); ++host) has_acted |= serve(host);
      for (const uint32_t id : std::exchange(sim.dismissed, {})) has_acted |= exit(id, {});
    }
  }

  bool exit(uint32_t id, Termination termination) {
    const auto process = alive.extract(id);
    sim.admitted.erase(id);
    if (process) sim.job.on_message(process.mapped().host, Exited{id, termination});
    return !process.empty();
  }
  void crash(uint32_t id) { exit(id, {.code = 7}); }
  void lose(HostIndex host) {
    std::erase_if(alive, [host](const auto& entry) { return entry.second.host == host; });
    std::erase_if(sim.admitted, [this](const auto& entry) { return !alive.contains(entry.first); });
    if (!sim.disconnected.contains(host)) sim.job.on_closed(host, "ssh exited with status 255");
  }

  void apply(uint32_t id) {
    sim.admitted.erase(id);
    alive.at(id).is_waiting = true;
    sim.job.elastic()->on_application(id);
  }
  // Every worker that can calls ringrun_init or ringrun_rejoin.
  void apply_all() {
    for (const auto& [id, process] : alive) apply(id);
    settle();
  }
  void commit(uint64_t number) {
    for (const auto& [id, admit] : sim.admitted) {
      alive.at(id).commit = number;
      sim.job.elastic()->on_commit(id, number);
    }
  }

  std::vector<uint32_t> members() const {
    std::vector<uint32_t> by_rank(sim.admitted.size());
    for (const auto& [id, admit] : sim.admitted) by_rank.at(admit.rank) = id;
    return by_rank;
  }
  std::string report() const {
    REQUIRE(sim.job.is_over());
    return final_report(sim.job.outcome());
  }

  Simulation sim;
  std::map<uint32_t, Process> alive;
  std::set<std::string> unreachable;
  std::set<uint32_t> unkillable;

 private:
  bool serve(HostIndex host) {
    if (sim.disconnected.contains(host) || sim.frozen.contains(host)) return false;
    const auto [read, is_new] = read_.try_emplace(host, 0);
    if (is_new) sim.job.on_connected(host);
    if (read->second == sim.all_sent_to(host).size()) return false;
    const ToAgent order = sim.all_sent_to(host)[read->second++];
    std::visit([&](const auto& body) { obey(host, body); }, order);
    return true;
  }

  void clear(HostIndex host) {
    for (const auto& [id, process] : std::map(alive)) {
      if (process.host == host) exit(id, {.signal = SIGTERM});
    }
  }

  void obey(HostIndex host, const Setup& /*setup*/) { obey(host, Renew{}); }
  void obey(HostIndex host, Renew /*renew*/) {
    clear(host);
    sim.job.on_message(host, sim.survey_of(host));
  }
  void obey(HostIndex host, const Probe& probe) {
    Routes routes{.rendezvous = {"fd00::ffff", 9}};
    const bool fails = unreachable.contains(probe.peer.service);
    for (const std::string& address : probe.peer.addresses) {
      routes.to_peer.push_back({address, fails ? "no answer" : ""});
    }
    sim.job.on_message(host, routes);
  }
  void obey(HostIndex host, const Start& start) {
    for (const Assignment& worker : start.workers) {
      REQUIRE(alive.emplace(worker.rank, Process{host}).second);
    }
  }
  void obey(HostIndex /*host*/, EndWorker end) {
    if (!unkillable.contains(end.rank)) exit(end.rank, {.signal = end.signal});
  }
  void obey(HostIndex host, Drain /*drain*/) { sim.job.on_message(host, Drained{}); }
  void obey(HostIndex host, Release /*release*/) { obey(host, Stop{}); }
  void obey(HostIndex host, Stop /*stop*/) {
    clear(host);
    sim.job.on_message(host, Finished{});
    sim.job.on_closed(host, "ssh exited with status 0");
  }
  template <class Other>
  void obey(HostIndex /*host*/, const Other& /*order*/) {}

  std::map<HostIndex, size_t> read_;
};

using Ids = std::vector<uint32_t>;

TEST_CASE("the pause before a restart doubles, until an attempt has lasted") {
  Cluster cluster(2, 1, {.max_restarts = 9, .restart_delay = 1s});
  const auto restarts_after = [&](Duration pause) {
    cluster.crash(1);
    cluster.settle();
    cluster.settle(pause - 1ms);
    const bool has_waited = cluster.alive.empty();
    cluster.settle(1ms);
    return has_waited && cluster.alive.size() == 2;
  };
  for (const Duration pause : {1s, 2s, 4s, 8s, 16s, 32s, 60s}) CHECK(restarts_after(pause));
  cluster.settle(1h);
  CHECK(restarts_after(1s));
}

TEST_CASE("a host that freezes during a restart is replaced, at the cost of no second one") {
  Cluster cluster(3, 1, {.rank_count = 2, .max_restarts = 1});
  cluster.sim.frozen.insert(0);
  cluster.alive.erase(0);
  cluster.crash(1);
  cluster.settle();
  cluster.settle(61s);
  CHECK(cluster.alive.at(0).host == 2);
  CHECK(cluster.alive.at(1).host == 1);
  for (const uint32_t rank : {0, 1}) cluster.exit(rank, {});
  cluster.settle();
  CHECK(cluster.report().empty());
}

TEST_CASE("a failure after a scheduler's warning is neither retried nor replaced") {
  Cluster cluster(2, 1, GENERATE(Options{.max_restarts = 3}, Options{.min_ranks = 1}));
  cluster.sim.job.on_signal(SIGUSR1);
  cluster.crash(1);
  cluster.settle(31s);
  CHECK_THAT(cluster.report(), ContainsSubstring("terminated from outside by SIGUSR1"));
}

TEST_CASE("a lost host is the cause even if it is the last to close") {
  Cluster cluster(2, 1, {});
  cluster.sim.job.on_blame(1);
  cluster.crash(0);
  cluster.sim.job.on_message(0, Finished{});
  cluster.sim.job.on_closed(0, "ssh exited with status 0");
  cluster.lose(1);
  CHECK_THAT(cluster.report(), ContainsSubstring("ringrun: lost h1: ssh exited with status 255"));
}

TEST_CASE("a newcomer that never calls ringrun_init makes way for another") {
  Cluster cluster(2, 1, {.min_ranks = GENERATE(1U, 2U)});
  cluster.apply_all();
  cluster.commit(1);
  cluster.crash(1);
  cluster.apply_all();
  cluster.settle(629s);
  CHECK(cluster.alive.contains(2));
  cluster.settle(1s);
  CHECK(!cluster.alive.contains(2));
  cluster.apply_all();
  CHECK(cluster.members() == Ids{0, 3});
}

TEST_CASE("a worker that survives SIGKILL does not hold the job for ever") {
  Cluster cluster(2, 1, {.min_ranks = 2});
  cluster.apply_all();
  cluster.crash(1);
  cluster.apply_all();
  cluster.unkillable.insert(2);
  cluster.settle(2521s);
  CHECK_THAT(cluster.report(), ContainsSubstring("did not start within 2520 s"));
}

TEST_CASE("spare hosts that take turns to fail their logins do not hold the job for ever") {
  Cluster cluster(4, 1, {.min_ranks = 2, .max_ranks = 2, .cooldown = Options::Cooldown{1s, 5s}});
  cluster.apply_all();
  // Each login gets a new index.
  for (HostIndex login = 2; login < 100; ++login) cluster.sim.frozen.insert(login);
  cluster.lose(1);
  cluster.apply_all();
  cluster.settle(629s);
  CHECK(!cluster.sim.job.outcome().cause);
  cluster.settle(60s);
  CHECK_THAT(cluster.report(), ContainsSubstring("did not start within 630 s"));
}

TEST_CASE("the wait for a replacement does not count towards --idle-timeout") {
  Options options{.min_ranks = 2};
  options.idle_timeout = 10s;
  Cluster cluster(2, 1, options);
  cluster.apply_all();
  cluster.crash(1);
  cluster.apply_all();
  cluster.settle(9s);
  cluster.apply_all();
  cluster.settle(9s);
  CHECK(!cluster.sim.job.outcome().cause);
  cluster.settle(2s);
  CHECK_THAT(cluster.report(), ContainsSubstring("--idle-timeout"));
}

TEST_CASE("the state is not called lost before every survivor has said what it holds") {
  Cluster cluster(2, 1, {.min_ranks = 1});
  cluster.apply_all();
  cluster.sim.job.elastic()->on_commit(0, 0);
  cluster.lose(0);
  cluster.settle();
  const bool holds_state = GENERATE(true, false);
  if (holds_state) cluster.sim.job.elastic()->on_commit(1, 0);
  cluster.apply_all();
  CHECK(cluster.members() == (holds_state ? Ids{1} : Ids{}));
  CHECK(cluster.sim.job.is_over() == !holds_state);
}

TEST_CASE("survivors come first, machine by machine, and a newcomer gets the free local rank") {
  Cluster cluster(2, 2, {.min_ranks = 4});
  cluster.apply_all();
  cluster.commit(1);
  cluster.crash(0);
  cluster.crash(1);
  cluster.crash(2);
  cluster.apply_all();
  CHECK(cluster.members().empty());
  cluster.apply_all();
  CHECK(cluster.members() == Ids{3, 6, 4, 5});
  CHECK(cluster.sim.admitted.at(3).position.local_rank == 1);
  CHECK(cluster.sim.admitted.at(6).position.local_rank == 0);
}

TEST_CASE("a generation waits for a slow survivor, but not for ever") {
  Cluster cluster(3, 1, {.min_ranks = 1});
  cluster.apply_all();
  cluster.crash(0);
  cluster.apply(1);
  cluster.settle();
  cluster.settle(629s);
  CHECK(!cluster.sim.admitted.contains(1));
  cluster.settle(1s);
  CHECK(cluster.members() == Ids{1});
  CHECK(!cluster.alive.contains(2));
}

TEST_CASE("resets end the job only while they bring no commit") {
  Cluster cluster(1, 2, {.min_ranks = 2});
  cluster.apply_all();
  for (uint64_t commit = 0; commit < 20; ++commit) {
    cluster.commit(commit);
    cluster.apply_all();
  }
  for (int reset = 0; reset < 3; ++reset) cluster.apply_all();
  CHECK(cluster.members().size() == 2);
  cluster.apply_all();
  CHECK_THAT(cluster.report(), ContainsSubstring("reset 3 times with no new commit"));
}

TEST_CASE("word of a commit counts even after its sender's death") {
  Cluster cluster(2, 1, {.min_ranks = 1});
  cluster.apply_all();
  cluster.crash(0);
  cluster.sim.job.elastic()->on_commit(0, 5);
  cluster.apply_all();
  CHECK_THAT(cluster.report(), ContainsSubstring("no worker that holds the job's state is left"));
}

TEST_CASE("a failure that no generation follows is the job's") {
  Cluster cluster(3, 1, {.min_ranks = 1});
  cluster.apply_all();
  cluster.crash(2);
  for (const uint32_t id : {0, 1}) cluster.exit(id, {});
  cluster.settle();
  CHECK_THAT(cluster.report(), ContainsSubstring("rank 2 on h2 exited with status 7"));
}

TEST_CASE("a new host that fails the probe is left out, and the others do not notice") {
  Cluster cluster(2, 1, {.min_ranks = 1, .discovery_script = "find"});
  cluster.apply_all();
  cluster.unreachable.insert(probe_service(2));
  cluster.sim.job.elastic()->on_listed({{"h0"}, {"h1"}, {"walled"}, {"open"}});
  cluster.settle();
  CHECK(cluster.sim.disconnected == std::set<HostIndex>{2});
  CHECK(cluster.alive.at(2).host == 3);
  CHECK(!cluster.sim.wants_resize);
  cluster.apply(2);
  cluster.settle();
  CHECK(cluster.sim.wants_resize);
}

TEST_CASE("whatever befalls an elastic job, it ends, and passes no commit over") {
  const int seed = GENERATE(range(0, 300));
  CAPTURE(seed);
  std::mt19937 random(seed);
  const auto below = [&](size_t limit) { return static_cast<uint32_t>(random() % limit); };
  const uint32_t fewest = 1 + below(3);
  const uint32_t most = std::max(2U, fewest + below(4));
  Cluster cluster(4, 2, {.min_ranks = fewest, .max_ranks = most, .discovery_script = "find"});
  Simulation& sim = cluster.sim;
  uint64_t commit = 0;
  std::optional<uint32_t> generation;

  for (int event = 0; event < 200 && !sim.job.is_over(); ++event) {
    const uint32_t choice = below(40);
    const uint32_t id = std::next(cluster.alive.begin(), below(cluster.alive.size()))->first;
    if (choice == 0) {
      cluster.lose(cluster.alive.at(id).host);
    } else if (choice < 3) {
      cluster.crash(id);
    } else if (choice < 7) {
      std::vector<Host> listed;
      for (int name = 0; name < 6; ++name) {
        if (below(2) == 0) listed.push_back({formatted("h{}", name), {1 + below(2)}});
      }
      sim.job.elastic()->on_listed(listed);
    } else if (!cluster.alive.at(id).is_waiting) {
      cluster.apply(id);
    }
    std::optional<uint64_t> held;
    for (const auto& [worker, process] : cluster.alive) held = std::max(held, process.commit);
    cluster.settle(Duration(below(500)));
    if (sim.admitted.empty() || sim.admitted.begin()->second.generation == generation) continue;

    generation = sim.admitted.begin()->second.generation;
    const Ids members = cluster.members();
    REQUIRE(std::set(members.begin(), members.end()).size() == members.size());
    REQUIRE((fewest <= members.size() && members.size() <= most));
    REQUIRE(cluster.alive.at(members[0]).commit == held);
    REQUIRE(held.has_value() == (commit > 0));
    for (const uint32_t member : members) cluster.alive.at(member).is_waiting = false;
    cluster.commit(++commit);
  }

  // Left alone, the workers fail to rejoin or to start, or else they finish.
  const bool has_ended = sim.job.is_over();
  cluster.settle(11min);
  for (const auto& [id, process] : std::map(cluster.alive)) cluster.exit(id, {});
  cluster.settle(11min);
  CHECK(cluster.report().empty() == (sim.job.outcome().status() == 0));
  CHECK(cluster.alive.empty());
  if (has_ended) CHECK(sim.job.outcome().status() != 0);
}

}  // namespace
}  // namespace ringrun::launcher
