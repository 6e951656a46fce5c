#include "launcher/nodes/nodes.hpp"

#include "common/error.hpp"
#include "common/say.hpp"
#include "launcher/launcher.hpp"
#include "launcher/nodes/gathering.hpp"
#include "launcher/nodes/relay.hpp"
#include "launcher/nodes/shared_secret.hpp"
#include "launcher/output/json_reports.hpp"
#include "launcher/output/result_files.hpp"

namespace ringrun::launcher {
namespace {

Plan plan_nodes(const Membership& member, const Gathering& gathering, Options options,
                Environment environment) {
  HostList list{.hosts = {{host_name(), member.slots}}, .source = HostSource::kNodes};
  for (const auto& [rank, guest] : gathering.guests) {
    list.hosts.push_back({guest.arrival.host_name, guest.arrival.slots});
  }
  options.disable_cache = true;  // There is no login to remember.
  Plan plan = make_plan(std::move(options), list, std::move(environment));
  plan.is_srun_task = member.is_srun_task;
  plan.salt = random_secret();
  plan.secret = job_secret(gathering.secret, plan.salt);
  // Nodes that get no rank are not in the plan. They only wait for the end.
  auto guest = gathering.guests.begin();
  for (HostIndex host = 1; host < plan.hosts.size(); ++host) {
    plan.hosts[host].socket = (guest++)->second.socket.get();
  }
  return plan;
}

// With too few nodes for -np, there could be no plan.
Plan plan_alone(const Membership& member, Options options, Environment environment) {
  options.rank_count.reset();
  return plan_nodes(member, {}, std::move(options), std::move(environment));
}

Outcome lead(const Membership& member, Options options, Environment environment,
             const Fd& summary) {
  const Gathering gathering = gather_nodes(member, options);
  const auto dismiss_all = [&](const Conclusion& conclusion) {
    for (const auto& [rank, guest] : gathering.guests) dismiss(guest.socket, conclusion);
  };
  Outcome outcome{.cause = gathering.failure};
  if (outcome.cause) {
    say(outcome.cause->message);
    const Plan plan = plan_alone(member, std::move(options), std::move(environment));
    if (summary) write_all(summary.get(), summary_json(plan, outcome));
  } else {
    try {
      const Plan plan = plan_nodes(member, gathering, std::move(options), std::move(environment));
      create_timeline(plan.options, plan.environment);
      outcome = launch(plan, summary);
    } catch (const UsageError& error) {
      dismiss_all({kUsageStatus, error.what()});
      throw;
    }
  }
  // srun gathers the output of all nodes in one place, and once is enough.
  dismiss_all(
      {outcome.status(), outcome.cause && !member.is_srun_task ? outcome.cause->message : ""});
  return outcome;
}

Outcome follow(const Membership& member, Options options, Environment environment) {
  const Conclusion conclusion =
      serve_node_0(member, plan_alone(member, std::move(options), std::move(environment)));
  if (!conclusion.message.empty()) say(conclusion.message);
  if (conclusion.status == 0) return {};
  return {.cause = Cause{.status = conclusion.status}};
}

}  // namespace

HostList presumed_nodes(const Membership& member) {
  HostList list{.source = HostSource::kNodes};
  for (uint32_t rank = 0; rank < member.count; ++rank) {
    list.hosts.push_back({formatted("node {}", rank), member.slots});
  }
  return list;
}

Outcome run_node(const Membership& member, Options options, Environment environment,
                 const Fd& summary) {
  if (member.rank != 0) return follow(member, std::move(options), std::move(environment));
  return lead(member, std::move(options), std::move(environment), summary);
}

}  // namespace ringrun::launcher
