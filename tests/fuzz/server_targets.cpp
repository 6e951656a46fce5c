// What workers and the rendezvous server hear from each other, and the collector from ranks.
#include <algorithm>
#include <cstdio>
#include <set>

#include "collector/timeline/timeline.hpp"
#include "rendezvous/meeting/protocol.hpp"
#include "rendezvous/server.hpp"
#include "tests/fuzz/script.hpp"

namespace ringrun::fuzz {
namespace {

using namespace collector;
using namespace rendezvous;

constexpr uint32_t kRanks = 4;
// An actor with this bit hangs up after its message.
constexpr uint8_t kHangsUp = 0x80;

void worker_frames(std::string_view input) {
  check_frames<FromWorker>(input, rendezvous::kFrameLimit);
  check_frames<ToWorker>(input, rendezvous::kFrameLimit);
  check_frames<FromRank>(input, collector::kFrameLimit);
  check_frames<ToRank>(input, collector::kFrameLimit);
  check_frames<FromGuest>(input, rendezvous::kFrameLimit);
  check_frames<ToGuest>(input, rendezvous::kFrameLimit);
}

Inputs worker_frames_seeds() {
  return {frame_of_each(FromWorker()), frame_of_each(ToWorker()),  frame_of_each(FromRank()),
          frame_of_each(ToRank()),     frame_of_each(FromGuest()), frame_of_each(ToGuest())};
}

void layout(std::string_view input) {
  const auto machines = accepted([&] { return expand(wire::decode<std::vector<Run>>(input)); });
  if (!machines) return;
  require(expand(compress(*machines)) == *machines, "a layout makes a round trip");
  for (const Position& place : positions(*machines)) {
    require(place.local_rank < place.local_size && place.cross_rank < place.cross_size,
            "a rank has a place");
  }
}

Inputs layout_seeds() {
  return {wire::encode(compress({0, 0, 1, 1, 2, 2})), wire::encode(compress({0, 1, 1, 0, 2}))};
}

// The workers' ends of their connections to a real server. A request is answered at most once, and
// a Get only with what its owner has put.
class Workers {
 public:
  explicit Workers(Server& server) : server_(server) {}

  void send(uint8_t actor, FromWorker message) {
    Worker& worker = workers_[(actor & ~kHangsUp) % workers_.size()];
    if (!worker.socket) {
      auto [near_end, far_end] = make_socket_pair();
      worker.socket = std::move(near_end);
      server_.serve(std::move(far_end));
    }
    const auto number = [&](auto& body) {
      if constexpr (requires { body.id; }) worker.open[body.id = ++requests_] = message;
    };
    std::visit(number, message);
    if (const auto* join = std::get_if<Join>(&message)) worker.claimed_rank = join->rank;
    if (const auto* put = std::get_if<Put>(&message))
      puts_.insert({worker.rank, put->key, put->value});
    write_all(worker.socket.get(), encode_frame(message));
    // What follows a Divert is for the target `collector`.
    if ((actor & kHangsUp) != 0 || std::holds_alternative<Divert>(message)) worker = {};
  }

  void check_answers() {
    for (Worker& worker : workers_) {
      if (!worker.socket) continue;
      worker.decoder.feed(arrived_on(worker.socket));
      while (const auto frame = worker.decoder.next())
        check(worker, decode_frame<ToWorker>(*frame));
    }
  }

 private:
  struct Worker {
    Fd socket;
    FrameDecoder decoder{rendezvous::kFrameLimit};
    uint32_t claimed_rank = 0;
    uint32_t rank = kRanks;
    std::map<uint32_t, FromWorker> open;
  };

  void check(Worker& worker, const ToWorker& message) {
    if (std::holds_alternative<Welcome>(message)) worker.rank = worker.claimed_rank;
    const auto* reply = std::get_if<Reply>(&message);
    if (reply == nullptr) return;
    const auto request = worker.open.extract(reply->id);
    require(!request.empty() && worker.rank < kRanks, "a reply answers a member's open request");
    const auto* get = std::get_if<Get>(&request.mapped());
    if (get == nullptr || !reply->value) return;
    require(puts_.contains({get->owner, get->key, *reply->value}),
            "a value is one that its owner has put");
  }

  Server& server_;
  std::array<Worker, 6> workers_;
  uint32_t requests_ = 0;
  std::set<std::tuple<uint32_t, std::string, std::string>> puts_;
};

// Committed also stands for the launcher: it ends that rank, or else begins a generation.
void server(std::string_view input) {
  const Layout layout{{{"a", {"192.0.2.1"}}, {"b", {"192.0.2.2"}}}, {0, 0, 1, 1}};
  const auto is_rank = [](uint32_t rank, auto&&...) { require(rank < kRanks, "a rank exists"); };
  io::Loop loop;
  Collector collector(loop, {.say = [](const std::string&) {}, .counts_traffic = true});
  Server server(loop, layout, 0, is_rank, is_rank, &collector);
  uint32_t generation = 0;
  const auto admit = [&](uint32_t worker) {
    if (worker < kRanks) server.admit(worker, {generation, worker});
  };
  server.take_petitions({is_rank, admit, [](uint32_t, uint64_t) {}});
  Workers workers(server);
  for (const auto& [actor, message] : steps_of<FromWorker>(input)) {
    if (const auto* order = std::get_if<Committed>(&message)) {
      order->worker < kRanks ? server.registry().rank_exited(order->worker)
                             : server.begin_generation(layout, ++generation);
    }
    workers.send(actor, message);
    settle(loop);
    workers.check_answers();
  }
}

Inputs server_seeds() {
  const std::string joins = script<FromWorker>({{0, Join{0, 0}}, {1, Join{0, 1}}, {2, Join{0, 2}}});
  return {
      joins + script<FromWorker>({{0, Get{0, 2, "port"}},
                                  {2, Put{0, "port", "29400"}},
                                  {1, Locate{0, 2}},
                                  {1, Get{0, 3, "port"}},
                                  {3, Committed{3, 1}},
                                  {1, WatchGroup{1, {0, 1}}},
                                  {kHangsUp, WatchGroup{}},
                                  {1, Blame{2, "allreduce"}}}),
      joins + script<FromWorker>({{0, Survey{0, {1, 2}, "where?"}},
                                  {1, Answer{1, "here"}},
                                  {0, CloseSurvey{}},
                                  {0, Stall{2, "late"}},
                                  {3, Divert{0}},
                                  {1, Abandon{0, "bug"}}}),
      joins + script<FromWorker>({{3, Apply{0, 5, true}}, {4, Committed{9, 1}}, {5, Join{1, 0}}}),
  };
}

template <class Event>
std::string event(Tag tag, const Event& body) {
  return wire::encode(tag) + wire::encode(body);
}

std::string events(const std::string& series) { return series + wire::encode(Tag::kNoMore); }

// Far ahead of any machine's uptime, so that no event falls before the timeline's start.
constexpr Time kLater = Time{1} << 56;

std::string usual_events() {
  const Subject subject{Kind::kAllreduce, "caf\xC3\xA9", 40, 2, "float32", {2, 5}, false, 1, true};
  const std::vector<Phase> phases{{Stage::kQueue, kLater},
                                  {Stage::kWait, kLater + 1000},
                                  {Stage::kCopyIn, kLater + 5000},
                                  {Stage::kTransfer, kLater + 9000, 40, 2}};
  return events(
      event(Tag::kMembers, Members{1, {0, 1}}) + event(Tag::kCycle, Cycle{kLater}) +
      event(Tag::kDropped, Dropped{3, kLater}) +
      event(Tag::kOperation, Operation{1, subject, 7, phases, kLater + 20000, "error"}) +
      event(Tag::kPending, Pending{2, subject, kLater + 30000}) +
      event(Tag::kGpuBatch, GpuBatch{Kind::kAllreduce, 0, 1, 8, 2, kLater, kLater + 900}) +
      event(Tag::kStepMark, StepMark{0, kLater}) +
      event(Tag::kStepMark, StepMark{1, kLater + 40000}));
}

void check_timeline(const std::string& path) {
  const auto text = read_file(path, SIZE_MAX);
  require(!text || is_strict_json(*text), "a timeline is strict JSON");
  std::remove(path.c_str());
}

// One rank's events, twice, so that the file is continued.
void timeline(std::string_view input) {
  const std::string path = scratch_path("timeline.json");
  Timeline timeline(path, 12'000);
  for (const LinkId link : {1, 2}) {
    timeline.arrive(link, {.size = 2, .pid = 1, .host = "a"}, {});
    accepted([&] { return timeline.add(link, input, 0), true; });
    timeline.leave(link, now(), link == 2);
    timeline.flush();
  }
  check_timeline(path);
}

Inputs timeline_seeds() { return {usual_events()}; }

// The links have had all but the last of their opening pings.
void collect(std::string_view input) {
  const std::array paths{scratch_path("even.json"), scratch_path("odd.json")};
  {
    io::Loop loop;
    Collector collector(loop, {.say = [](const std::string&) {}});
    collector.begin_attempt(0, {"a", "a", "b", "b"});
    std::array<Fd, kRanks> links;
    for (auto& [actor, message] : steps_of<FromRank>(input)) {
      Fd& link = links[actor % kRanks];
      if (!link) {
        auto [near_end, far_end] = make_socket_pair();
        link = std::move(near_end);
        collector.on_join(actor % kRanks, [] {});
        collector.adopt({loop, std::move(far_end)});
        for (int ping = 1; ping < 8; ++ping) write_all(link.get(), encode_frame(FromRank(Pong{})));
      }
      if (auto* start = std::get_if<StartTimeline>(&message)) {
        start->path = paths[start->path.size() % 2];
      }
      write_all(link.get(), encode_frame(message));
      if ((actor & kHangsUp) != 0) {
        link.reset();
        collector.on_exit(actor % kRanks);
      }
      settle(loop);
    }
    collector.close_links();
    collector.account().table();
  }
  for (const std::string& path : paths) check_timeline(path);
}

std::string opening(uint8_t rank) {
  return script<FromRank>({{rank, Pong{}}, {rank, Hello{rank, 0, "clock"}}});
}

Inputs collector_seeds() {
  const State state{1, {{0, {}, false, {{5, "allreduce", {}}}, {5}}, {1, {0, 2}, true}}, "main()"};
  return {
      opening(0) + opening(2) +
          script<FromRank>({{0, StartTimeline{1, "", 1 << 20, true}},
                            {0, Recording{1}},
                            {0, Events{usual_events()}},
                            {0, Traffic{{{2, Via::kTcp, 40, 8}}, 40, 0}},
                            {0, Pong{1, 1}},
                            {0, StopTimeline{2}},
                            {0, Goodbye{3}},
                            {2 | kHangsUp, Recording{1}}}),
      opening(0) + opening(2) + script<FromRank>({{0, Stalled{1}}, {0, state}, {2, State{1}}}),
  };
}

}  // namespace

std::vector<Target> server_targets() {
  return {{"worker_frames", worker_frames, worker_frames_seeds},
          {"layout", layout, layout_seeds},
          {"server", server, server_seeds},
          {"timeline", timeline, timeline_seeds},
          {"collector", collect, collector_seeds}};
}

}  // namespace ringrun::fuzz
