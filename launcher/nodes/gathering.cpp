#include "launcher/nodes/gathering.hpp"

#include <csignal>

#include "common/io/channel.hpp"
#include "common/io/secure_socket.hpp"
#include "common/phrases.hpp"
#include "common/say.hpp"
#include "launcher/nodes/keep_alive.hpp"
#include "launcher/process/self.hpp"

namespace ringrun::launcher {
namespace {

using namespace std::chrono_literals;

constexpr Duration kFirstReport = 3s;
constexpr Duration kReportInterval = 60s;

class Reception {
 public:
  Reception(const Membership& member, const Options& options) : member_(member) {
    Fd listening = member.venue->open(Reach::kAnyHost, options.ports);
    result_.secret = member.venue->secret();
    door_.emplace(loop_, std::move(listening), Credentials{result_.secret, member.service},
                  [this, timeout = options.heartbeat_timeout](Fd socket) {
                    keep_alive(socket,
                               timeout);  // Or a node that has vanished would keep its seat.
                    on_caller(std::move(socket));
                  });
    report_in(kFirstReport);
    deadline_.start(options.node_timeout, [this, limit = options.node_timeout] {
      end({.message = formatted("node {} of {} did not join within {}. Check what it printed, or "
                                "allow more time with --start-timeout",
                                absentees(), member_.count, in_seconds(limit))});
    });
  }

  Gathering run() {
    loop_.run();
    return std::move(result_);
  }

 private:
  struct Caller {
    Fd socket;
    std::optional<io::Channel<FromNode, ToAgent>> channel;
    std::optional<uint32_t> seat;
  };

  void on_caller(Fd socket) {
    const uint64_t id = ++callers_so_far_;
    Caller& caller = callers_[id];
    caller.channel.emplace(
        io::Stream(loop_, duplicate(socket.get())), kFromAgentFrameLimit,
        [this, id](FromNode message) { on_arrival(id, std::get<NodeArrival>(std::move(message))); },
        [this, id](const std::string&) { on_departure(id); });
    caller.socket = std::move(socket);
  }

  void on_arrival(uint64_t id, NodeArrival arrival) {
    Caller& caller = callers_.at(id);
    if (caller.seat) return on_departure(id);
    if (const auto objection = object_to(arrival)) {
      const std::string text =
          formatted("node 0 turned {} away: {}", arrival.host_name, *objection);
      say(text);
      dismiss(caller.socket, {kUsageStatus, text});
      return on_departure(id);
    }
    caller.seat = arrival.rank;
    result_.guests[*caller.seat] = {std::move(arrival), std::move(caller.socket)};
    if (result_.guests.size() + 1 == member_.count) loop_.stop();
  }

  std::optional<std::string> object_to(const NodeArrival& arrival) const {
    if (arrival.build != build_id()) return "it has another build of ringrun; give all the same";
    if (arrival.count != member_.count || arrival.rank == 0 || arrival.rank >= member_.count) {
      return formatted("it counts {} nodes, and node 0 counts {}; give all the same --nnodes",
                       arrival.count, member_.count);
    }
    const auto other = result_.guests.find(arrival.rank);
    if (other == result_.guests.end()) return std::nullopt;
    return formatted("{} is already node {}; give each node its own --node-rank",
                     other->second.arrival.host_name, arrival.rank);
  }

  void on_departure(uint64_t id) {
    if (const auto seat = callers_.at(id).seat) result_.guests.erase(*seat);
    callers_.erase(id);
  }

  std::string absentees() const {
    std::vector<std::string> ranks;
    for (uint32_t rank = 1; rank < member_.count; ++rank) {
      if (!result_.guests.contains(rank)) ranks.push_back(std::to_string(rank));
    }
    return abridged(ranks);
  }

  void report_in(Duration delay) {
    report_.start(delay, [this] {
      say(formatted("waiting on port {} for node {} of {}", door_->port(), absentees(),
                    member_.count));
      report_in(kReportInterval);
    });
  }

  void end(Cause cause) {
    result_.failure = std::move(cause);
    loop_.stop();
  }

  const Membership& member_;
  Gathering result_;
  io::Loop loop_;
  // The first process of a container would ignore these by default.
  io::SignalWatch signals_{loop_, {SIGINT, SIGTERM}, [this](int signal) {
                             end({Cause::Kind::kSignal, status_of_signal(signal),
                                  formatted("node 0 got {} while it waited for node {}",
                                            signal_name(signal), absentees())});
                           }};
  std::optional<io::Listener> door_;
  uint64_t callers_so_far_ = 0;
  std::map<uint64_t, Caller> callers_;
  io::Timer report_{loop_};
  io::Timer deadline_{loop_};
};

}  // namespace

Gathering gather_nodes(const Membership& member, const Options& options) {
  if (member.count == 1) return {.secret = random_secret()};
  Gathering gathering = Reception(member, options).run();
  member.venue->close();
  return gathering;
}

void dismiss(const Fd& socket, const Conclusion& conclusion) {
  // A node that has read everything else has room for this, and no other is waited for.
  const std::string frame = encode_frame(ToAgent(conclusion));
  ::send(socket.get(), frame.data(), frame.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

}  // namespace ringrun::launcher
