#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "cmd/ringrun/runtime_use.hpp"
#include "common/error.hpp"
#include "common/exit_status.hpp"
#include "common/fd.hpp"
#include "common/say.hpp"
#include "launcher/agent/gpu_count.hpp"
#include "launcher/agent/keeper.hpp"
#include "launcher/check/check.hpp"
#include "launcher/check/facts.hpp"
#include "launcher/dry_run.hpp"
#include "launcher/elastic/discovery.hpp"
#include "launcher/hosts/siblings.hpp"
#include "launcher/hosts/sources.hpp"
#include "launcher/launcher.hpp"
#include "launcher/login/host_memory.hpp"
#include "launcher/mpirun/mpirun.hpp"
#include "launcher/nodes/nodes.hpp"
#include "launcher/output/result_files.hpp"
#include "launcher/process/self.hpp"
#include "launcher/process/spawn.hpp"

namespace ringrun::launcher {
namespace {

using Arguments = std::vector<std::string>;

int print(std::string_view text) {
  if (!write_all(STDOUT_FILENO, text)) throw Error("cannot write to stdout: {}", errno_text());
  return 0;
}

// Otherwise a socket could become descriptor 1, and be taken for stdout.
void open_standard_descriptors() {
  for (int descriptor = 0; descriptor < 3; ++descriptor) {
    if (::fcntl(descriptor, F_GETFD) < 0) ::open("/dev/null", O_RDWR);
  }
}

HostList find_hosts(const std::optional<Membership>& member, const Options& options,
                    const Environment& environment) {
  if (member && options.is_elastic()) {
    throw UsageError(
        "a job of one launcher on each node cannot change its nodes, so it excludes {}; "
        "--max-restarts works",
        kElasticFlags);
  }
  if (member) return presumed_nodes(*member);
  if (!options.discovery_script) return resolve_hosts(options, environment);
  refuse_sibling_launchers(environment);
  return discover_hosts(options);
}

// A shell abandons its loop or script on Ctrl-C only if the command dies of the signal.
int conclude(const Outcome& outcome) {
  if (outcome.status() == status_of_signal(SIGINT) && outcome.cause->kind == Cause::Kind::kSignal) {
    const Fd terminal(::open("/dev/tty", O_RDONLY | O_CLOEXEC));
    if (::tcgetpgrp(terminal.get()) == ::getpgrp()) ::raise(SIGINT);
  }
  return outcome.status();
}

// The roles in which ringrun starts itself.
std::optional<int> run_internal_role(const Arguments& arguments) {
  if (arguments == Arguments{"--agent"}) run_kept_agent();
  if (arguments == Arguments{"--count-gpus"}) return print_gpu_count();
  if (arguments == Arguments{"--trial"}) return run_trial();
  if (arguments.size() == 3 && arguments[0] == "--examine") {
    return print_facts(arguments[1], arguments[2]);
  }
  if (arguments.size() == 2 && arguments[0] == "--agent-is") {
    return arguments[1] == build_id() ? 0 : 1;
  }
  return std::nullopt;
}

void clear_cache_before_job(const Environment& environment) try {
  say(clear_cache(environment));
} catch (const std::exception& error) {
  say(error.what());  // The cache never fails a job.
}

int run(const Arguments& arguments) {
  open_standard_descriptors();
  if (const auto status = run_internal_role(arguments)) return *status;

  Environment environment = current_environment();
  Options options = parse_options(arguments, environment);
  if (options.mode == Mode::kHelp) return print(help_text());
  if (options.mode == Mode::kVersion) return print(RINGRUN_VERSION "\n");
  if (options.mode == Mode::kCheckBuild) return print(describe_build());
  for (const std::string& warning : options.warnings) say(warning);
  if (options.clear_cache && options.mode == Mode::kRun && options.command.empty()) {
    say(clear_cache(environment));
    return 0;
  }
  if (options.clear_cache) clear_cache_before_job(environment);

  raise_descriptor_limit();
  const std::optional<Membership> member = find_membership(options, environment);
  const bool writes_summary = options.mode == Mode::kRun && (!member || member->rank == 0);
  const Fd summary = writes_summary ? create_summary(options.summary_file) : Fd();
  const HostList hosts = find_hosts(member, options, environment);
  for (const std::string& warning : hosts.warnings) say(warning);
  if (const auto notice = idle_gpu_notice(hosts, options, environment)) say(*notice);
  if (options.mode == Mode::kDryRun) return print(dry_run(options, hosts));

  ::signal(SIGPIPE, SIG_IGN);
  if (member) {
    return conclude(run_node(*member, std::move(options), std::move(environment), summary));
  }
  const Plan plan = make_plan(std::move(options), hosts, std::move(environment));
  if (plan.options.mode == Mode::kRun) {
    // Under mpirun, rank 0 writes the timeline, perhaps on another host.
    if (plan.options.controller == Controller::kMpi) return conclude(run_mpirun(plan, summary));
    create_timeline(plan.options, plan.environment);
    return conclude(launch(plan, summary));
  }
  const CheckResult result = check_hosts(plan);
  print(result.table);
  return result.passed ? 0 : 1;
}

int run_and_report(const Arguments& arguments) {
  try {
    return run(arguments);
  } catch (const UsageError& error) {
    say(error.what());
    return kUsageStatus;
  } catch (const std::exception& error) {
    say(error.what());
    return kLaunchFailureStatus;
  }
}

}  // namespace
}  // namespace ringrun::launcher

int main(int argc, char** argv) {
  return ringrun::launcher::run_and_report({argv + 1, argv + argc});
}
