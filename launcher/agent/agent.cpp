#include "launcher/agent/agent.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <optional>

#include "common/io/channel.hpp"
#include "common/text.hpp"
#include "launcher/adapters/adapters.hpp"
#include "launcher/agent/host_problem.hpp"
#include "launcher/agent/process_tree.hpp"
#include "launcher/agent/program.hpp"
#include "launcher/agent/router.hpp"
#include "launcher/agent/signal_relay.hpp"
#include "launcher/agent/teardown.hpp"
#include "launcher/agent/worker_environment.hpp"
#include "launcher/agent/workers.hpp"
#include "launcher/process/capture.hpp"
#include "launcher/process/self.hpp"

namespace ringrun::launcher {
namespace {

// A scheduler's signal may kill a worker just before it reaches the agent. The launcher must hear
// of the signal first, or it would take that death for a failure.
constexpr Duration kSchedulerSignalLag{50};
constexpr auto kSetupTimeout = std::chrono::seconds(60);

class Agent {
 public:
  explicit Agent(Fd lifeline) : lifeline_(loop_, std::move(lifeline)) {
    lifeline_.read(
        [this](std::string_view signals) {
          for (const char signal : signals) on_keeper_signal(signal);
        },
        [this] { lose_launcher(); });
    io::Stream stream(loop_, duplicate(STDIN_FILENO), duplicate(STDOUT_FILENO));
    stream.write(formatted("{}agent {}\n", kMarker, own_path()));
    channel_.emplace(
        std::move(stream), kToAgentFrameLimit, [this](ToAgent message) { receive(message); },
        [this](const std::string&) { lose_launcher(); });
    heartbeat_.start(kSetupTimeout, [this] { lose_launcher(); });
  }

  void run() { loop_.run(); }

 private:
  // The parts that exist once Setup has arrived.
  struct Parts {
    Parts(io::Loop& loop, Children& children, const Setup& setup, const Workers::Report& report)
        : router(loop, setup, report),
          workers(loop, children, setup.output_window, report),
          teardown(loop, workers.running(), setup.grace_period, report) {}

    Router router;
    Workers workers;
    Teardown teardown;
  };

  void send(const FromAgent& message) {
    if (channel_) channel_->send(message);
  }

  void receive(ToAgent& message) {
    pulse_.hear();
    if (!parts_ && !std::holds_alternative<Setup>(message)) return lose_launcher();
    attempt([&] { std::visit([this](auto& body) { handle(body); }, message); });
  }

  void attempt(const std::function<void()>& step) {
    try {
      step();
    } catch (const HostProblem& problem) {
      send(Problem{problem.status, problem.what()});
    } catch (const std::exception& error) {
      send(Problem{kLaunchFailureStatus, error.what()});
    }
  }

  void handle(Setup& setup) {
    setup_ = std::move(setup);
    parts_ = std::make_unique<Parts>(loop_, children_, setup_,
                                     [this](FromAgent message) { on_report(std::move(message)); });
    await_beat();

    environment_ = inherited_environment(current_environment(), setup_);
    environment_["PWD"] = enter_directory(setup_.directory, environment_);
    program_ = locate_program(setup_.program, environment_);
    Survey survey = parts_->router.survey();
    if (!setup_.count_gpus) return send_survey(std::move(survey), setup_.worker_ports);
    gpu_count_.emplace(loop_, children_,
                       SpawnRequest{kOwnImage, {"ringrun", "--count-gpus"}, &environment_},
                       [this, survey](const std::optional<std::string>& output) mutable {
                         survey.gpus = parse_number<uint32_t>(output.value_or("")).value_or(0);
                         send_survey(survey, std::min(survey.gpus, setup_.worker_ports));
                       });
  }

  void send_survey(Survey survey, uint32_t worker_ports) {
    attempt([&] {
      survey.worker_ports = parts_->router.reserve_worker_ports(worker_ports);
      send(survey);
    });
  }

  void handle(const Probe& probe) { parts_->router.probe(probe); }

  void handle(const Start& start) {
    parts_->router.stop_answering_probes();
    const Environment shared = host_environment(std::move(environment_), setup_, start);
    Adapters& adapters =
        adapters_.emplace(loop_, start, [this](const FromAgent& message) { send(message); });
    for (const Assignment& worker : start.workers) {
      Environment environment = shared;
      overlay(environment, worker.identity);
      SpawnRequest request{program_, setup_.arguments, &environment};
      const Fd connection = adapters.equip(worker.rank, environment, request);
      parts_->workers.start(worker.rank, std::move(request), start.pipe_stdin && worker.rank == 0);
      if (!std::exchange(has_started_, true)) children_.when_none_left([this] { finish(); });
    }
  }

  void handle(Heartbeat /*heartbeat*/) {}
  void handle(TimeQuery /*query*/) { send(TimeReport{unix_time()}); }
  void handle(ProcessQuery /*query*/) { send(parts_->workers.describe()); }
  void handle(OutputCredit credit) { parts_->workers.return_credit(credit.cost); }
  void handle(const Input& input) { parts_->workers.feed_stdin(input.bytes); }
  void handle(const TunnelData& data) { parts_->router.tunnel().receive(data); }

  void handle(const Conclusion& /*for a node's launcher*/) {}

  void handle(const StoreReply& reply) {
    if (adapters_) adapters_->receive(reply);
  }
  void handle(const Fenced& fenced) {
    if (adapters_) adapters_->receive(fenced);
  }

  void handle(Forward forward) {
    parts_->teardown.be_patient();
    relay(forward.signal, [this, forward](bool already_delivered) {
      if (!already_delivered) parts_->workers.signal(forward.signal);
    });
  }

  void handle(Pause pause) {
    paused_ = pause.paused;
    parts_->teardown.pause(paused_);
    signal_descendants(paused_ ? SIGSTOP : SIGCONT);
  }

  void handle(Stop stop) {
    if (!has_started_) return finish();
    if (!stop.from_outside) return parts_->teardown.stop(stop.signal);
    relay(stop.signal, [this, stop](bool already_delivered) {
      parts_->teardown.stop(already_delivered ? 0 : stop.signal);
    });
  }

  void relay(int signal, const SignalRelay::Deliver& deliver) {
    if (!setup_.scheduler_signals_workers) return deliver(false);
    signal_relay_.pass_on(signal, deliver);
  }

  // Depending on its plugin, Slurm signals every process of a step, or only the keeper.
  void on_own_signal(int signal) {
    if (setup_.scheduler_signals_workers) signal_relay_.received_directly(signal);
    report_signal(signal);
  }

  void on_keeper_signal(int signal) {
    report_signal(signal);
    // For any other signal, the launcher answers with Stop.
    if (parts_ && is_warning(signal) && setup_.scheduler_signals_workers) handle(Forward{signal});
  }

  void report_signal(int signal) {
    if (!parts_) return lose_launcher();
    parts_->teardown.be_patient();
    send(Signalled{signal});
  }

  void on_report(FromAgent message) {
    auto* exited = std::get_if<Exited>(&message);
    if (exited != nullptr && adapters_) adapters_->on_exit(*exited);
    if (exited != nullptr && parts_->workers.all_exited()) parts_->teardown.sweep();
    if (exited != nullptr && setup_.scheduler_signals_workers &&
        exited->termination.shell_status() != 0) {
      held_exits_.push_back(std::move(message));
      if (!hold_.pending()) hold_.start(kSchedulerSignalLag, [this] { release_exits(); });
    } else if (channel_) {
      channel_->send(message);
    } else if (const auto* output = std::get_if<Output>(&message)) {
      // With nobody to show it to, output is still read so that a saving worker is not held up.
      parts_->workers.return_credit(output->cost());
    }
  }

  void release_exits() {
    for (const FromAgent& exited : std::exchange(held_exits_, {})) send(exited);
    if (is_done_) finish();
  }

  void await_beat() {
    heartbeat_.start(Pulse::interval(setup_.heartbeat_timeout), [this] {
      parts_->workers.forget_old_oom_kills();
      if (!paused_) {
        if (!pulse_.beat()) return lose_launcher();
        send(Heartbeat{});
      }
      await_beat();
    });
  }

  void lose_launcher() {
    // The launcher, if it is still there, sees the end of the channel now and not after the grace.
    channel_.reset();
    const Fd nowhere(::open("/dev/null", O_RDWR | O_CLOEXEC));
    for (int standard = 0; standard < 3; ++standard) ::dup2(nowhere.get(), standard);
    if (!has_started_ || is_done_) return loop_.stop();
    parts_->workers.return_credit(SIZE_MAX);
    if (paused_) handle(Pause{false});
    handle(Stop{SIGTERM, /*from_outside=*/true});
  }

  void finish() {
    is_done_ = true;
    if (!channel_) return loop_.stop();
    if (!held_exits_.empty()) return;
    parts_->workers.drain();
    send(Finished{});
    channel_->stream().when_flushed([this] { loop_.stop(); });
  }

  io::Loop loop_;
  Children children_{loop_};
  io::SignalWatch signals_{loop_,
                           {kOutsideSignals.begin(), kOutsideSignals.end()},
                           [this](int signal) { on_own_signal(signal); }};
  SignalRelay signal_relay_{loop_};
  io::Stream lifeline_;
  std::optional<io::Channel<ToAgent, FromAgent>> channel_;
  Pulse pulse_;
  io::Timer heartbeat_{loop_};

  Setup setup_;
  Environment environment_;
  std::string program_;
  std::optional<Capture> gpu_count_;
  std::unique_ptr<Parts> parts_;
  std::optional<Adapters> adapters_;

  std::vector<FromAgent> held_exits_;
  io::Timer hold_{loop_};
  bool has_started_ = false;
  bool paused_ = false;
  bool is_done_ = false;
};

}  // namespace

void run_agent(Fd lifeline) {
  raise_descriptor_limit();
  Agent(std::move(lifeline)).run();
}

}  // namespace ringrun::launcher
