// Connects the Job state machine to the world: agents, the rendezvous server, the console, signals.
#include "launcher/launcher.hpp"

#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "common/io/secure_socket.hpp"
#include "launcher/elastic/discovery.hpp"
#include "launcher/elastic/elastic.hpp"
#include "launcher/job/job.hpp"
#include "launcher/login/agent_link.hpp"
#include "launcher/login/host_memory.hpp"
#include "launcher/network/tunnel.hpp"
#include "launcher/output/console.hpp"
#include "launcher/output/json_reports.hpp"
#include "launcher/output/stdin_pump.hpp"
#include "launcher/process/self.hpp"
#include "rendezvous/server.hpp"
#include "rendezvous/ticket.hpp"

namespace ringrun::launcher {
namespace {

// Once it has been told to end, the launcher waits this long at most for a stalled reader.
constexpr auto kWaitForReader = std::chrono::seconds(2);
// A signal that comes as the job ends does not cut off the report.
constexpr auto kWaitForReport = std::chrono::seconds(1);

std::vector<int> handled_signals() {
  std::vector<int> signals = outside_signals();
  signals.push_back(SIGTSTP);
  return signals;
}

class Launcher final : public Effects {
 public:
  Launcher(Plan plan, const Fd& summary, Reporting reporting)
      : plan_(std::move(plan)), reporting_(reporting), summary_(summary) {}

  Outcome run() {
    log_in();
    if (plan_.options.discovery_script) start_discovery();
    after_event();
    loop_.run();
    return outcome_;
  }

  Clock::time_point now() override { return Clock::now() - time_suspended_; }

  void connect(const PlannedHost& host) override {
    plan_.hosts.push_back(host);
    log_in();
  }
  void send(HostIndex host, const ToAgent& message) override {
    if (hosts_[host].link) hosts_[host].link->send(message);
  }
  void disconnect(HostIndex host) override { hosts_[host].link.reset(); }
  std::vector<std::string> login_messages(HostIndex host) override {
    return hosts_[host].link ? hosts_[host].link->messages() : std::vector<std::string>{};
  }

  cache::RouteHints route_hints(HostIndex host) override { return memory_.hints(host).routes; }
  void remember(HostIndex host, const cache::RouteHints& hints) override {
    memory_.hints(host).routes = hints;
  }

  Listening listen(Reach reach) override {
    const Options& options = plan_.options;
    // An elastic job's workers come back to the same port, whatever hosts it has by then.
    if (options.is_elastic() && plan_.may_span_hosts()) reach = Reach::kAnyHost;
    if (!listener_ || !options.is_elastic()) {
      listener_.reset();
      // Until there is a server, the only callers are probes, and their handshake is all they need.
      listener_.emplace(loop_, listen_tcp(reach, options.ports),
                        rendezvous::server_credentials(plan_.secret), [this](Fd caller) {
                          if (server_) server_->serve(std::move(caller));
                        });
    }
    if (reach == Reach::kThisHost) return {listener_->port()};
    return {listener_->port(), list_interfaces(options.network_interfaces)};
  }

  void prepare_for_workers(const Arrangement& arrangement) override {
    const bool is_elastic = plan_.options.is_elastic();
    console_.finish_lines(std::nullopt);
    console_.open_logs(arrangement.host_of_rank.size(), is_elastic ? 0 : arrangement.generation);
    if (plan_.pipe_stdin && !(is_elastic && server_)) feed_stdin_to(arrangement.host_of_rank[0]);
    if (server_) {
      server_->begin_generation(arrangement.layout, arrangement.generation);
    } else {
      start_server(arrangement);
    }
    loop_.post([this] { memory_.save(); });
  }
  void extend_logs(size_t rank_count) override { console_.open_logs(rank_count, 0); }

  void admit(uint32_t worker, const rendezvous::Admit& admit) override {
    server_->admit(worker, admit);
  }
  void dismiss(uint32_t worker) override { server_->dismiss(worker); }
  void request_resize() override { server_->request_resize(); }
  void finish_lines(uint32_t rank) override { console_.finish_lines(rank); }

  void announce_exit(uint32_t rank) override {
    console_.finish_lines(rank);
    if (!server_) return;
    server_->registry().rank_exited(rank);
    collector_.on_exit(rank);
  }
  void abort_collectives(const std::string& reason) override {
    if (server_) server_->registry().abort(reason);
  }
  bool report_hang(const std::string& occasion) override {
    if (plan_.runs_mpirun) {
      notice(formatted("no hang report on {}: under --mpi, only mpirun sees the ranks", occasion));
      return false;
    }
    collector_.report_hang(occasion, [this] {
      job_.on_hang_reported();
      after_event();
    });
    return true;
  }

  bool output_is_pending() override { return unwritten_outputs_ > 0; }
  void notice(const std::string& text) override { console_.say(text); }
  void verbose(const std::string& text) override {
    if (plan_.options.verbose) console_.say(text);
  }
  void status(const std::string& text) override { console_.show_status(text); }

 private:
  struct HostConnection {
    std::unique_ptr<AgentLink> link;
    std::unique_ptr<Tunnel> tunnel;
    uint32_t credit = 0;  // Output that has been written, of which the agent has not yet heard.
  };

  // Wraps a method of the job's, or of its elastic part, as a callback.
  template <class Target, class... Arguments>
  std::function<void(Arguments...)> event(Target* target, void (Target::*method)(Arguments...)) {
    if (target == nullptr) return nullptr;
    return [this, target, method](Arguments... arguments) {
      (target->*method)(arguments...);
      after_event();
    };
  }

  void start_server(const Arrangement& arrangement) {
    server_ = std::make_unique<rendezvous::Server>(
        loop_, arrangement.layout, arrangement.generation, event(&job_, &Job::on_blame),
        event(&job_, &Job::on_stall), &collector_);
    server_->take_petitions({event(&job_, &Job::on_abandon),
                             event(job_.elastic(), &Elastic::on_application),
                             event(job_.elastic(), &Elastic::on_commit)});
  }

  void start_discovery() {
    discovery_.emplace(loop_, children_, plan_.options, Discovery::kInterval,
                       Discovery::Callbacks{[this](const HostList& list) {
                                              event(job_.elastic(),
                                                    &Elastic::on_listed)(list.hosts);
                                            },
                                            [this](const std::string& fault) {
                                              notice(fault + "; keeping the hosts as they are");
                                            }});
  }

  // A restarted rank 0 reads on where the last one has left off.
  void feed_stdin_to(HostIndex host) {
    stdin_host_ = host;
    if (stdin_has_ended_) return loop_.post([this] { send(stdin_host_, Input{}); });
    if (stdin_) return stdin_->read_next();
    stdin_.emplace(loop_, [this](std::string piece) {
      if (::isatty(STDIN_FILENO) == 1 && piece.ends_with('\n')) console_.cursor_moved();
      stdin_has_ended_ = piece.empty();
      send(stdin_host_, Input{std::move(piece)});
    });
  }

  // To the plan's hosts that are new.
  void log_in() {
    memory_.catch_up();
    while (hosts_.size() < plan_.hosts.size()) {
      hosts_.emplace_back();
      log_in(hosts_.size() - 1);
    }
  }

  void log_in(HostIndex host) {
    hosts_[host].link = std::make_unique<AgentLink>(
        logins_, plan_.hosts[host], memory_.hints(host).agent_path,
        AgentLink::Callbacks{[this, host](const std::string& agent_path) {
                               memory_.hints(host).agent_path = agent_path;
                               job_.on_connected(host);
                             },
                             [this, host](FromAgent message) { receive(host, std::move(message)); },
                             [this, host](const std::string& reason) {
                               job_.on_closed(host, reason);
                               after_event();
                             }});
  }

  void receive(HostIndex host, FromAgent message) {
    job_.on_message(host, message);
    if (auto* output = std::get_if<Output>(&message)) {
      output->rank = job_.label_of(output->rank);
      print(host, std::move(*output));
    } else if (const auto* data = std::get_if<TunnelData>(&message)) {
      tunnel(host).receive(*data);
    } else if (std::holds_alternative<InputTaken>(message) && stdin_) {
      stdin_->read_next();
    } else if (const auto* report = std::get_if<ProcessReport>(&message)) {
      for (const auto& [worker, text] : report->by_rank) {
        if (const auto rank = job_.rank_of(worker)) collector_.on_processes(*rank, text);
      }
    }
    after_event();
  }

  void print(HostIndex host, Output output) {
    ++unwritten_outputs_;
    const auto cost = static_cast<uint32_t>(output.cost());
    console_.print(std::move(output), [this, host, cost] {
      --unwritten_outputs_;
      job_.on_output_written();
      uint32_t& credit = hosts_[host].credit;
      credit += cost;
      if (credit >= plan_.output_window() / 4) send(host, OutputCredit{std::exchange(credit, 0)});
    });
  }

  Tunnel& tunnel(HostIndex host) {
    std::unique_ptr<Tunnel>& tunnel = hosts_[host].tunnel;
    if (!tunnel) {
      tunnel = std::make_unique<Tunnel>(
          loop_, [this, host](TunnelData data) { send(host, std::move(data)); },
          [this] {
            auto [near_end, far_end] = make_socket_pair();
            if (server_) server_->serve(std::move(far_end));
            return std::move(near_end);
          });
    }
    return *tunnel;
  }

  // Under mpirun, the ranks meet without this launcher.
  bool counts_traffic() const { return (plan_.options.traffic || summary_) && !plan_.runs_mpirun; }

  void look_at_processes() {
    for (HostIndex host = 0; host < hosts_.size(); ++host) send(host, ProcessQuery{});
  }

  void on_output_errors(Sink::Errors errors) {
    std::optional<Cause> cause;
    if (errors.destination == EPIPE) {
      // The reader has seen enough, as with `| head`.
      cause = {Cause::Kind::kOutput, status_of_signal(SIGPIPE)};
    } else if (errors.destination != 0 || errors.log != 0) {
      cause = {Cause::Kind::kOutput, kLaunchFailureStatus,
               errors.destination != 0
                   ? "cannot write the job's output: " + errno_text(errors.destination)
                   : formatted("cannot write the logs in {}: {}",
                               in_quotes(plan_.options.output_directory), errno_text(errors.log))};
    }
    if (!cause) return;
    if (!job_.is_over()) {
      job_.fail(*cause);
      return after_event();
    }
    if (outcome_.cause) return;
    outcome_.cause = cause;
    if (!cause->message.empty()) notice(cause->message);
  }

  void on_signal(int signal) {
    if (signal == SIGTSTP) return suspend();
    if (!job_.is_over()) {
      job_.on_signal(signal);
      after_event();
    } else if (!is_warning(signal) && signal != SIGQUIT) {
      // Only a slow reader is left to wait for, and now it will not get everything.
      if (!outcome_.cause) outcome_.cause = {Cause::Kind::kSignal, status_of_signal(signal)};
      if (Clock::now() - concluded_at_ > kWaitForReport) abandon_output();
      wait_only_for_a_live_reader();
    }
  }

  void suspend() {
    const auto began = Clock::now();
    for (HostIndex host = 0; host < hosts_.size(); ++host) send(host, Pause{true});
    ::raise(SIGSTOP);
    time_suspended_ += Clock::now() - began;
    for (HostIndex host = 0; host < hosts_.size(); ++host) send(host, Pause{false});
    console_.cursor_moved();
  }

  // Keeps the timer in step with the job, and notices the job's end.
  void after_event() {
    if (job_.is_over()) return conclude();
    if (const std::optional<Cause>& cause = job_.outcome().cause; cause && server_) {
      server_->close_lobby(cause->message);
    }
    const Clock::time_point alarm = job_.next_alarm();
    if (timer_.pending() && alarm == timer_set_for_) return;
    timer_set_for_ = alarm;
    timer_.start(alarm - now(), [this] {
      job_.on_time();
      after_event();
    });
  }

  void conclude() {
    if (concluded_at_ != Clock::time_point()) return;
    concluded_at_ = Clock::now();
    timer_.cancel();
    stdin_.reset();
    discovery_.reset();
    outcome_ = job_.outcome();
    const std::optional<Cause>& cause = outcome_.cause;
    if (cause && (cause->kind == Cause::Kind::kSignal || cause->kind == Cause::Kind::kTimeout)) {
      wait_only_for_a_live_reader();
    }
    collector_.close_links();
    const auto* traffic = counts_traffic() ? &collector_.account() : nullptr;
    if (plan_.options.traffic && !outcome_.ranks.empty()) {
      notice(traffic != nullptr ? traffic->table() : "--traffic cannot count under --mpi");
    }
    if (summary_ && !write_all(summary_.get(), summary_json(plan_, outcome_, traffic))) {
      notice(formatted("cannot write {}: {}", in_quotes(plan_.options.summary_file), errno_text()));
      if (!cause) outcome_.cause = Cause{Cause::Kind::kOutput};
    }
    console_.finish(reporting_ == Reporting::kPrinted ? final_report(outcome_) : "",
                    [this] { loop_.stop(); });
  }

  void wait_only_for_a_live_reader() {
    timer_.start(kWaitForReader, [this, progress = console_.progress()] {
      if (console_.progress() == progress) abandon_output();
      wait_only_for_a_live_reader();
    });
  }

  // The console's thread is stuck in a write, so there is no orderly way out.
  [[noreturn]] void abandon_output() const { std::_Exit(outcome_.status()); }

  Plan plan_;
  Reporting reporting_;
  const Fd& summary_;
  std::vector<PipedChild> local_agents_ = fork_local_agents(plan_);
  io::Loop loop_;
  io::SignalWatch signals_{loop_, handled_signals(), [this](int signal) { on_signal(signal); }};
  Children children_{loop_};
  Console console_{loop_, plan_.options, plan_.environment,
                   [this](Sink::Errors errors) { on_output_errors(errors); }};
  HostMemory memory_{plan_, [this](const std::string& text) { verbose(text); }};
  LoginContext logins_{loop_,
                       children_,
                       plan_,
                       local_agents_,
                       memory_.socket_directory(),
                       [this](const std::string& text) { verbose(text); }};
  collector::Collector collector_{loop_,
                                  {[this](const std::string& text) { notice(text); },
                                   [this] { look_at_processes(); }, counts_traffic()}};
  std::unique_ptr<rendezvous::Server> server_;
  std::optional<io::Listener> listener_;
  std::deque<HostConnection> hosts_;
  std::optional<Discovery> discovery_;
  std::optional<StdinPump> stdin_;
  HostIndex stdin_host_ = 0;
  bool stdin_has_ended_ = false;
  size_t unwritten_outputs_ = 0;

  Clock::duration time_suspended_{};
  Job job_{plan_, *this};
  io::Timer timer_{loop_};
  Clock::time_point timer_set_for_;
  Clock::time_point concluded_at_;
  // The job's outcome, unless writing its last output then fails.
  Outcome outcome_;
};

}  // namespace

Outcome launch(const Plan& plan, const Fd& summary, Reporting reporting) {
  return Launcher(plan, summary, reporting).run();
}

}  // namespace ringrun::launcher
