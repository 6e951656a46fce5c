#include "launcher/nodes/relay.hpp"

#include <algorithm>
#include <csignal>

#include "common/io/channel.hpp"
#include "common/phrases.hpp"
#include "common/say.hpp"
#include "launcher/job/outcome.hpp"
#include "launcher/login/carrier_process.hpp"
#include "launcher/nodes/arrival.hpp"
#include "launcher/nodes/keep_alive.hpp"
#include "launcher/nodes/shared_secret.hpp"
#include "launcher/process/self.hpp"

namespace ringrun::launcher {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLongestPause = 250ms;
constexpr Duration kQuietWait = 3s;
constexpr Duration kAgentStartLimit = 60s;

PipedChild start_agent() {
  PipedChild agent = spawn_piped({kOwnImage, {"ringrun", "--agent"}});
  // Frames follow the line with which it announces itself.
  const auto deadline = Clock::now() + kAgentStartLimit;
  while (receive_exactly(agent.channel.get(), 1, deadline) != "\n") {
  }
  return agent;
}

class Relay {
 public:
  Relay(const Membership& member, const Plan& plan) : member_(member), plan_(plan) {
    retry_.start(Duration(0), [this] { call(1ms); });
  }

  Conclusion run() {
    loop_.run();
    if (conclusion_) return *conclusion_;
    return {kLaunchFailureStatus, describe_loss()};
  }

 private:
  // Until node 0 listens, and a pod's name resolves, nothing can notify this node.
  void call(Duration pause) {
    try {
      const rendezvous::Invitation invitation = member_.venue->invitation();
      rendezvous::Contact contact = rendezvous::call_host(invitation, member_.service);
      shared_secret_ = invitation.secret;
      return arrive(std::move(contact.socket));
    } catch (const Error& error) {
      note_failure(error.what());
    }
    retry_.start(pause, [this, pause] { call(std::min(2 * pause, kLongestPause)); });
  }

  void note_failure(const std::string& reason) {
    const auto waited = Clock::now() - began_;
    if (waited >= plan_.options.node_timeout) {
      end({kLaunchFailureStatus,
           formatted("node 0 was not found within {}: {}. {}",
                     in_seconds(plan_.options.node_timeout), reason, member_.advice)});
    } else if (waited >= kQuietWait && std::exchange(last_reason_, reason) != reason) {
      say(formatted("waiting for node 0: {}. {}", reason, member_.advice));
    }
  }

  void arrive(Fd socket) {
    // Heartbeats flow only while the agent runs. Before and after, the kernel watches over node 0.
    keep_alive(socket, plan_.options.heartbeat_timeout);
    send_all(socket.get(),
             encode_frame(FromNode(NodeArrival{build_id(), member_.count, member_.rank, host_name(),
                                               member_.slots})));
    launcher_.emplace(
        io::Stream(loop_, std::move(socket)), kToAgentFrameLimit,
        [this](const ToAgent& message) { from_launcher(message); },
        [this](const std::string&) { hang_up(); });
  }

  void from_launcher(const ToAgent& message) {
    if (const auto* conclusion = std::get_if<Conclusion>(&message)) return end(*conclusion);
    if (const auto* setup = std::get_if<Setup>(&message)) return set_up(*setup);
    if (agent_) agent_->send(message);
  }

  // What to run, where and with which variables is this node's own business.
  void set_up(Setup setup) {
    if (process_) return hang_up();
    setup.secret = job_secret(shared_secret_, setup.secret);
    describe_work(setup, plan_, 0);
    process_.emplace(loop_, children_, start_agent(), "this node's agent");
    process_->release();
    process_->when_exited([this] {
      if (!launcher_) loop_.stop();
    });
    agent_.emplace(
        std::move(process_->stream()), kFromAgentFrameLimit,
        [this](const FromAgent& message) {
          if (std::holds_alternative<Finished>(message)) has_finished_ = true;
          launcher_->send(message);
        },
        [this](const std::string&) {
          if (!has_finished_) hang_up();
        });
    agent_->send(setup);
  }

  void on_signal(int signal) {
    const bool is_working = agent_ && !has_finished_;
    if (!is_working && !is_warning(signal)) {
      return end({status_of_signal(signal), "this node got " + signal_name(signal)});
    }
    if (!is_working) return;
    launcher_->send(Signalled{signal});
    if (signal == SIGINT && std::exchange(was_interrupted_, true)) agent_->send(Stop{SIGKILL});
  }

  void end(Conclusion conclusion) {
    if (!conclusion_) conclusion_ = std::move(conclusion);
    hang_up();
  }

  // An agent whose channel closes ends its workers, and its keeper exits when they are gone.
  void hang_up() {
    launcher_.reset();
    agent_.reset();
    if (!process_ || process_->has_exited()) loop_.stop();
  }

  std::string describe_loss() const {
    if (!process_ || process_->messages().empty()) {
      return "lost node 0, which has ended or is cut off. Its output tells more";
    }
    return "this node has lost the job: " +
           process_->last_words().value_or(process_->describe_end());
  }

  const Membership& member_;
  const Plan& plan_;
  const Clock::time_point began_ = Clock::now();
  io::Loop loop_;
  Children children_{loop_};
  io::SignalWatch signals_{loop_, outside_signals(), [this](int signal) { on_signal(signal); }};
  io::Timer retry_{loop_};
  std::string last_reason_;
  Secret shared_secret_;

  std::optional<io::Channel<ToAgent, FromAgent>> launcher_;
  std::optional<CarrierProcess> process_;
  std::optional<io::Channel<FromAgent, ToAgent>> agent_;
  bool has_finished_ = false;
  bool was_interrupted_ = false;
  std::optional<Conclusion> conclusion_;
};

}  // namespace

Conclusion serve_node_0(const Membership& member, const Plan& plan) {
  return Relay(member, plan).run();
}

}  // namespace ringrun::launcher
