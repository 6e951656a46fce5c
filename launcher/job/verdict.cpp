#include "launcher/job/verdict.hpp"

#include "common/format.hpp"
#include "launcher/adapters/guards.hpp"

namespace ringrun::launcher {
namespace {

constexpr auto kWaitForSuspect = std::chrono::seconds(5);
// A program may handle an error and go on, so old blame does not explain a new failure.
constexpr auto kBlameLifetime = std::chrono::seconds(60);

bool failed(const Exited& exit) { return exit.termination.shell_status() != 0; }

}  // namespace

void Verdict::on_blame(uint32_t culprit, Clock::time_point now, std::string stall) {
  if (first_failure_) return;
  suspect_ = culprit;
  stall_ = std::move(stall);
  blamed_at_ = now;
}

void Verdict::on_warning(int signal, Clock::time_point now) {
  if (first_failure_) return;
  warning_ = signal;
  warned_at_ = now;
}

void Verdict::on_exit(const Exited& exit, Clock::time_point now) {
  if (first_failure_ || !failed(exit)) return;
  first_failure_ = exit;
  failed_at_ = now;
  if (now - blamed_at_ > kBlameLifetime) suspect_.reset();
  if (now - warned_at_ > plan_.options.grace_period) warning_ = 0;
}

std::optional<Clock::time_point> Verdict::deadline() const {
  if (!first_failure_) return std::nullopt;
  return failed_at_ + kWaitForSuspect;
}

std::optional<Cause> Verdict::cause(Clock::time_point now) const {
  if (!first_failure_) return std::nullopt;
  Cause cause = cause_for(*first_failure_);
  if (warning_ != 0) {
    cause.kind = Cause::Kind::kSignal;
    cause.message = formatted("the job was terminated from outside by {}, after which {}",
                              signal_name(warning_), cause.message);
    return cause;
  }
  if (!suspect_) return cause;
  if (!stall_.empty()) {
    cause.message = formatted("{}, so {}", stall_, cause.message);
    return cause;
  }

  const RankRecord& suspect = ranks_[*suspect_];
  if (suspect.exit && failed(*suspect.exit)) return cause_for(*suspect.exit);
  if (!suspect.exit && now < deadline()) return std::nullopt;
  cause.message = formatted(
      "rank {} on {} {} while others still needed it, so {}", *suspect_,
      plan_.hosts[suspect.host].name,
      suspect.exit ? "exited with status 0" : "finalized or became unreachable", cause.message);
  return cause;
}

Cause Verdict::cause_for(const Exited& exit) const {
  const HostIndex host = ranks_[exit.rank].host;
  Cause cause{Cause::Kind::kRank,
              exit.termination.shell_status(),
              describe(exit, plan_.hosts[host].name),
              host,
              exit.rank,
              exit.last_errors};
  if (plan_.runs_mpirun) {
    cause.message =
        formatted("mpirun {}; its own messages above say why", describe(exit.termination));
    cause.evidence.clear();
  } else if (const std::string advice = guard_advice(exit.last_errors);
             ranks_.size() > 1 && !advice.empty()) {
    cause.message += ": " + advice;
  } else if (plan_.options.controller == Controller::kGloo && exit.termination.signal == SIGSEGV) {
    cause.message += ": if this Horovod was built without Gloo, drop --gloo";
  }
  return cause;
}

}  // namespace ringrun::launcher
