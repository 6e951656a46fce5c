#include "launcher/check/examination.hpp"

#include <deque>

#include "common/phrases.hpp"
#include "common/say.hpp"
#include "launcher/job/outcome.hpp"
#include "launcher/login/agent_link.hpp"
#include "launcher/process/self.hpp"

namespace ringrun::launcher {
namespace {

// The exchange with the shortest round trip gives the best estimate.
constexpr int kClockSamples = 5;

// One host's examination: log in, compare clocks, then run `ringrun --examine` as a worker.
class Examiner {
 public:
  Examiner(const LoginContext& context, HostIndex host, Setup setup, io::Callback on_done)
      : setup_(std::move(setup)), on_done_(std::move(on_done)), deadline_(context.loop) {
    const Duration limit = context.plan.options.start_timeout;
    deadline_.start(limit, [this, limit] {
      end(formatted("{} within the --start-timeout of {}",
                    result_.logged_in ? "its examination, which runs nvidia-smi, did not end"
                                      : "it did not log in",
                    in_seconds(limit)));
    });
    link_.emplace(context, context.plan.hosts[host], "",
                  AgentLink::Callbacks{[this](const std::string&) { on_connected(); },
                                       [this](const FromAgent& message) { receive(message); },
                                       [this](const std::string& reason) { end(reason); }});
  }

  const Examination& result() const { return result_; }

 private:
  void on_connected() {
    result_.logged_in = true;
    link_->send(setup_);
  }

  void receive(const FromAgent& message) {
    if (std::holds_alternative<Survey>(message)) {
      ask_time();
    } else if (std::holds_alternative<Heartbeat>(message)) {
      link_->send(Heartbeat{});
    } else if (const auto* time = std::get_if<TimeReport>(&message)) {
      note_time(*time);
    } else if (const auto* output = std::get_if<Output>(&message)) {
      if (output->stream == StreamName::kStdout) printed_ += output->bytes;
    } else if (const auto* exited = std::get_if<Exited>(&message)) {
      read_facts(*exited);
    } else if (const auto* problem = std::get_if<Problem>(&message)) {
      end(problem->message);
    }
  }

  void ask_time() {
    asked_at_ = unix_time();
    link_->send(TimeQuery{});
  }

  void note_time(TimeReport report) {
    const Duration round_trip = unix_time() - asked_at_;
    if (round_trip < best_round_trip_) {
      best_round_trip_ = round_trip;
      result_.clock_offset = report.unix_time - (asked_at_ + round_trip / 2);
    }
    if (++samples_ < kClockSamples) return ask_time();
    link_->send(Start{.workers = {Assignment{}}});
  }

  void read_facts(const Exited& exited) {
    try {
      result_.facts = wire::decode<Facts>(printed_);
    } catch (const Error&) {
      end(formatted("its examination {} without a result. {}", describe(exited.termination),
                    joined(exited.last_errors, " ")));
    }
  }

  void end(const std::string& reason) {
    if (!result_.facts) {
      const std::vector<std::string> messages = link_->messages();
      result_.failure = messages.empty() ? reason : formatted("{} ({})", reason, messages.back());
    }
    deadline_.cancel();
    link_.reset();
    on_done_();
  }

  Setup setup_;
  io::Callback on_done_;
  io::Timer deadline_;
  std::optional<AgentLink> link_;
  Examination result_;
  std::string printed_;
  Duration asked_at_{};
  Duration best_round_trip_ = Duration::max();
  int samples_ = 0;
};

}  // namespace

Plan plan_for_role(Plan plan, std::vector<std::string> arguments) {
  plan.program = kOwnImage;
  plan.pipe_stdin = false;
  plan.options.command = std::move(arguments);
  plan.options.command.insert(plan.options.command.begin(), "ringrun");
  plan.options.rank_count.reset();
  plan.options.tf_config = false;
  // A check looks afresh, and leaves nothing behind.
  plan.options.disable_cache = true;
  for (PlannedHost& host : plan.hosts) {
    host.slots = Slots{};
    host.directory = "/";
  }
  return plan;
}

std::vector<Examination> examine_hosts(const Plan& plan) {
  const Plan role = plan_for_role(plan, {"--examine"});
  std::vector<PipedChild> local_agents = fork_local_agents(role);
  io::Loop loop;
  Children children(loop);
  const LoginContext context{
      loop, children, role, local_agents, std::nullopt, [&](const std::string& text) {
        if (plan.options.verbose) say(text);
      }};
  size_t running = plan.hosts.size();
  std::deque<Examiner> examiners;
  for (HostIndex host = 0; host < plan.hosts.size(); ++host) {
    Setup setup = make_setup(role, host);
    setup.arguments.insert(setup.arguments.end(), {plan.hosts[host].directory, plan.program});
    examiners.emplace_back(context, host, std::move(setup), [&] {
      if (--running == 0) loop.stop();
    });
  }
  loop.run();

  std::vector<Examination> results;
  results.reserve(examiners.size());
  for (const Examiner& examiner : examiners) results.push_back(examiner.result());
  return results;
}

}  // namespace ringrun::launcher
