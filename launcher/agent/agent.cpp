#include "launcher/agent/agent.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <optional>

#include "common/io/channel.hpp"
#include "common/phrases.hpp"
#include "common/say.hpp"
#include "common/text.hpp"
#include "launcher/adapters/adapters.hpp"
#include "launcher/agent/gpu_count.hpp"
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
        [this] { give_up("the agent's keeper was killed"); });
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
        : router(loop, setup, report), workers(loop, children, setup.output_window, report) {}

    Router router;
    Workers workers;
    std::unique_ptr<Teardown> teardown;  // Each serves once.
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
    renew_teardown();
    stays_ = setup_.stays;
    if (setup_.is_elastic) parts_->workers.clean_up_after_failures();
    await_beat();

    environment_ = inherited_environment(current_environment(), setup_);
    environment_["PWD"] = enter_directory(setup_.directory, environment_);
    program_ = locate_program(setup_.program, environment_);
    if (!setup_.count_gpus) return survey();
    gpu_count_.emplace(loop_, children_, gpu_count_request(&environment_),
                       [this](const std::optional<std::string>& output) {
                         gpus_ = read_gpu_count(output);
                         attempt([this] { survey(); });
                       });
  }

  void survey() {
    Survey survey = parts_->router.survey();
    survey.gpus = gpus_;
    survey.worker_ports = parts_->router.reserve_worker_ports(
        setup_.count_gpus ? std::min(gpus_, setup_.worker_ports) : setup_.worker_ports);
    send(survey);
  }

  void renew_teardown() {
    parts_->teardown =
        std::make_unique<Teardown>(loop_, parts_->workers.running(), setup_.grace_period,
                                   [this](FromAgent message) { on_report(std::move(message)); });
  }

  void handle(const Probe& probe) { parts_->router.probe(probe); }

  void handle(const Start& start) {
    if (!setup_.is_elastic) parts_->router.stop_answering_probes();
    parts_->workers.forget_the_dead();
    const Environment shared = host_environment(environment_, setup_, start);
    // Only those who start a generation together can meet through the adapters.
    const bool is_late = adapters_.has_value();
    if (!is_late) {
      adapters_.emplace(loop_, start, [this](const FromAgent& message) { send(message); });
    }
    for (const Assignment& worker : start.workers) {
      Environment environment = shared;
      overlay(environment, worker.identity);
      SpawnRequest request{program_, setup_.arguments, &environment};
      if (is_late) {
        start_late(worker.rank, std::move(request));
        continue;
      }
      const Fd connection = adapters_->equip(worker.rank, environment, request);
      start_worker(worker.rank, std::move(request), start.pipe_stdin && worker.rank == 0);
    }
  }

  void start_worker(uint32_t rank, SpawnRequest request, bool pipe_stdin) {
    parts_->workers.start(rank, std::move(request), pipe_stdin);
    if (!std::exchange(is_busy_, true)) children_.when_none_left([this] { on_none_left(); });
  }

  // A Problem would cost the host its other workers.
  void start_late(uint32_t rank, SpawnRequest request) try {
    start_worker(rank, std::move(request), false);
  } catch (const Error& error) {
    send(Exited{.rank = rank,
                .termination = {.code = kNotExecutableStatus},
                .last_errors = {error.what()}});
  }

  void on_none_left() {
    is_busy_ = false;
    if (!stays_) return finish();
    renew_teardown();
    if (is_renewing_) attempt([this] { handle(Renew{}); });
  }

  void handle(Renew /*renew*/) {
    is_renewing_ = is_busy_;
    if (is_busy_) return parts_->teardown->stop(SIGTERM);
    release_exits();
    parts_->workers.drain();
    adapters_.reset();
    parts_->router.reset();
    survey();
  }

  void handle(Release /*release*/) {
    const bool has_put_off_sweep = std::exchange(stays_, false) && setup_.is_elastic;
    if (!is_busy_) return finish();
    if (has_put_off_sweep && parts_->workers.all_exited()) parts_->teardown->sweep();
  }

  void handle(EndWorker end) { parts_->workers.signal_group(end.rank, end.signal); }

  void handle(Drain /*drain*/) {
    parts_->workers.drain();
    send(Drained{});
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
    parts_->teardown->be_patient();
    relay(forward.signal, [this, forward](bool already_delivered) {
      if (!already_delivered) parts_->workers.signal(forward.signal);
    });
  }

  void handle(Pause pause) {
    paused_ = pause.paused;
    parts_->teardown->pause(paused_);
    signal_descendants(paused_ ? SIGSTOP : SIGCONT);
  }

  void handle(Stop stop) {
    handle(Release{});
    if (!is_busy_) return;
    if (!stop.from_outside) return parts_->teardown->stop(stop.signal);
    relay(stop.signal, [this, stop](bool already_delivered) {
      parts_->teardown->stop(already_delivered ? 0 : stop.signal);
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
    parts_->teardown->be_patient();
    send(Signalled{signal});
  }

  void on_report(FromAgent message) {
    auto* exited = std::get_if<Exited>(&message);
    if (exited != nullptr && adapters_) adapters_->on_exit(*exited);
    // A sweep would also catch the workers that an elastic job starts next.
    if (exited != nullptr && parts_->workers.all_exited() && !(setup_.is_elastic && stays_)) {
      parts_->teardown->sweep();
    }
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
        if (!pulse_.beat()) {
          return give_up(
              formatted("the launcher was frozen or cut off for {} (--heartbeat-timeout), so the "
                        "agent gave up",
                        in_seconds(setup_.heartbeat_timeout)));
        }
        send(Heartbeat{});
      }
      await_beat();
    });
  }

  // The launcher may yet read the reason.
  void give_up(const std::string& reason) {
    say(reason);
    lose_launcher();
  }

  void lose_launcher() {
    channel_.reset();
    const Fd nowhere(::open("/dev/null", O_RDWR | O_CLOEXEC));
    for (int standard = 0; standard < 3; ++standard) ::dup2(nowhere.get(), standard);
    if (!is_busy_) return loop_.stop();
    parts_->workers.return_credit(SIZE_MAX);
    if (paused_) handle(Pause{false});
    handle(Stop{SIGTERM, /*from_outside=*/true});
  }

  void finish() {
    is_done_ = true;
    if (!channel_) return loop_.stop();
    if (!held_exits_.empty() || std::exchange(has_said_finished_, true)) return;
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
  uint32_t gpus_ = 0;
  bool is_busy_ = false;  // Some process of the job is left.
  bool stays_ = false;
  bool is_renewing_ = false;
  bool paused_ = false;
  bool is_done_ = false;
  bool has_said_finished_ = false;
};

}  // namespace

void run_agent(Fd lifeline) {
  raise_descriptor_limit();
  Agent(std::move(lifeline)).run();
}

}  // namespace ringrun::launcher
