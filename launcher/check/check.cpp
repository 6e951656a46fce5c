#include "launcher/check/check.hpp"

#include "collector/protocol.hpp"
#include "common/format.hpp"
#include "launcher/check/findings.hpp"
#include "launcher/launcher.hpp"

namespace ringrun::launcher {
namespace {

Plan plan_trial(const Plan& plan, const std::vector<size_t>& hosts) {
  Plan trial = plan;
  trial.hosts.clear();
  for (const size_t host : hosts) trial.hosts.push_back(plan.hosts[host]);
  Options& options = trial.options;
  options.timeout = 2 * options.start_timeout;
  options.output_ranks.emplace();
  options.output_directory.clear();
  options.idle_timeout.reset();
  options.traffic = false;
  // The trial's ranks would write over the timeline of the user's last job.
  options.exports.erase(collector::kTimelineVariable);
  options.unsets.emplace_back(collector::kTimelineVariable);
  return plan_for_role(std::move(trial), {"--trial"});
}

Finding network(const Outcome& outcome, HostIndex host) {
  if (host < outcome.links.size()) {
    const Interface& link = outcome.links[host];
    const std::string speed = link.megabits != 0 ? formatted(" {:g}G", link.megabits / 1000.0) : "";
    return {"network", formatted("{} {}{}", link.name, link.address, speed), "",
            formatted("speed{}", speed)};
  }
  const auto fault = outcome.probe_faults.find(host);
  if (fault == outcome.probe_faults.end()) return {"network", "-", "", "unknown"};
  return {"network", "no", formatted("{}. {}", fault->second, kFirewallAdvice)};
}

Finding allreduce(const Outcome& outcome, HostIndex host) {
  if (!outcome.cause) return {"allreduce", "ok"};
  const Cause& cause = *outcome.cause;
  const bool is_explained = !outcome.probe_faults.empty() || cause.host.value_or(host) != host;
  if (is_explained) return {"allreduce", "-"};
  return {"allreduce", "no",
          formatted("the trial failed: {}. {}", cause.message, joined(cause.evidence, " "))};
}

}  // namespace

CheckResult check_hosts(const Plan& plan) {
  const std::vector<Examination> examinations = examine_hosts(plan);
  std::vector<Row> rows = judge_hosts(plan, examinations);

  std::vector<size_t> usable;
  for (size_t host = 0; host < examinations.size(); ++host) {
    if (examinations[host].facts) usable.push_back(host);
  }
  if (!usable.empty()) {
    const Outcome outcome = launch(plan_trial(plan, usable), Fd(), Reporting::kLeftToCaller);
    for (HostIndex host = 0; host < usable.size(); ++host) {
      rows[usable[host]].findings.push_back(network(outcome, host));
      rows[usable[host]].findings.push_back(allreduce(outcome, host));
    }
  }
  return {render_table(rows), !has_problem(rows)};
}

}  // namespace ringrun::launcher
