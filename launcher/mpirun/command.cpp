#include "launcher/mpirun/command.hpp"

#include <algorithm>

#include "common/error.hpp"
#include "launcher/adapters/guards.hpp"
#include "launcher/job/placement.hpp"
#include "launcher/options/words.hpp"
#include "launcher/variables.hpp"

namespace ringrun::launcher {
namespace {

using Words = std::vector<std::string>;

void append(Words& words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
}

struct Placement {
  size_t ranks;
  std::string hosts;  // "a:2,b:1".
};

Placement place(const Plan& plan) {
  const PlannedHost& first = plan.hosts.front();
  std::vector<uint32_t> slots;
  Words entries;
  for (const PlannedHost& host : plan.hosts) {
    if (host.slots.per_gpu) {
      throw UsageError("mpirun cannot count the GPUs of {}; with --mpi, give a number of slots",
                       host.name);
    }
    if (host.user != first.user || host.port != first.port ||
        host.identity_file != first.identity_file || host.directory != first.directory) {
      throw UsageError(
          "{} and {} differ in user, port, key or directory, and mpirun takes one for all hosts; "
          "with --mpi, put the first three in ~/.ssh/config",
          first.name, host.name);
    }
    slots.push_back(host.slots.count);
    entries.push_back(formatted("{}:{}", host.name, host.slots.count));
  }
  return {place_ranks(slots, plan.options.rank_count).size(), joined(entries, ",")};
}

std::string ssh_arguments(const PlannedHost& host) {
  Words words;
  if (host.port != 0) append(words, {"-p", std::to_string(host.port)});
  if (!host.user.empty()) append(words, {"-l", host.user});
  if (!host.identity_file.empty()) append(words, {"-i", host.identity_file});
  return joined(words, " ");
}

// Settings travel as variables, which the user's own variables and --mpi-args both override.
Environment settings_for(MpiFamily family, const Plan& plan, size_t ranks) {
  const std::vector<std::string>& interfaces = plan.options.network_interfaces;
  const std::string ssh = ssh_arguments(plan.hosts.front());
  const std::string list = joined(interfaces, ",");
  Environment settings{{"PYTHONUNBUFFERED", "1"}};
  if (ranks > 1) {
    settings.merge(family == MpiFamily::kOpenMpi ? mpich_guard() : open_mpi_guard());
    settings.merge(gloo_horovod_guard(ranks));
    settings.merge(tensorflow_guard());
  }
  if (!list.empty()) settings["NCCL_SOCKET_IFNAME"] = "=" + list;
  if (family == MpiFamily::kHydra) {
    settings["HYDRA_LAUNCHER_EXTRA_ARGS"] = ssh;
    if (!list.empty()) settings["HYDRA_IFACE"] = interfaces.front();
  } else {
    settings["OMPI_MCA_plm_rsh_args"] = settings["PRTE_MCA_plm_ssh_args"] = ssh;  // In 4 and 5.
    settings["OMPI_MCA_btl_tcp_if_include"] = settings["OMPI_MCA_oob_tcp_if_include"] = list;
    settings["PRTE_MCA_prte_if_include"] = list;
  }
  std::erase_if(settings, [](const auto& entry) { return entry.second.empty(); });
  for (const std::string& name : plan.options.unsets) settings.erase(name);
  return settings;
}

Words forwarded_names(const Environment& environment, const Options& options) {
  Words names;
  for (const auto& [name, value] : environment) {
    const bool stays = is_login_variable(name) || is_machine_variable(name) || !is_word(name, "_");
    if (!stays || options.exports.contains(name)) names.push_back(name);
  }
  return names;
}

Words open_mpi_flags(const Plan& plan, const Placement& placement, const Words& names) {
  const Options& options = plan.options;
  const auto user_gives = [&](std::string_view flag) {
    return std::any_of(
        options.mpi_arguments.begin(), options.mpi_arguments.end(),
        [flag](const std::string& word) { return word.find(flag) != std::string::npos; });
  };
  Words words{"--allow-run-as-root", "-np", std::to_string(placement.ranks), "-H", placement.hosts};
  // Its own default pins each rank to one core or socket, which starves a data loader.
  if (!user_gives("-bind-to")) append(words, {"--bind-to", "none"});
  if (!user_gives("-map-by")) append(words, {"--map-by", "slot"});
  if (options.prefix) words.emplace_back("--tag-output");
  if (!options.output_directory.empty()) {
    append(words, {"--output-filename", options.output_directory});
  }
  for (const std::string& name : names) append(words, {"-x", name});
  return words;
}

Words hydra_flags(const Plan& plan, const Placement& placement, const Words& names) {
  if (!plan.options.output_directory.empty()) {
    throw UsageError("this mpirun is MPICH's, which has no --output-filename; drop --mpi");
  }
  Words words{"-hosts", placement.hosts, "-genvlist", joined(names, ",")};
  if (plan.options.prefix) words.emplace_back("-prepend-rank");
  append(words, {"-np", std::to_string(placement.ranks)});
  return words;
}

}  // namespace

MpirunCommand mpirun_command(MpiFamily family, const Plan& plan, const Environment& environment) {
  const Placement placement = place(plan);
  MpirunCommand command{.variables = settings_for(family, plan, placement.ranks)};
  std::erase_if(command.variables,
                [&](const auto& own) { return environment.contains(own.first); });
  Words names = forwarded_names(environment, plan.options);
  for (const auto& [name, value] : command.variables) names.push_back(name);

  Words& words = command.words;
  words = family == MpiFamily::kOpenMpi ? open_mpi_flags(plan, placement, names)
                                        : hydra_flags(plan, placement, names);
  append(words, {"-wdir", plan.hosts.front().directory});
  append(words, plan.options.mpi_arguments);
  words.push_back(plan.program);
  words.insert(words.end(), plan.options.command.begin() + 1, plan.options.command.end());
  return command;
}

}  // namespace ringrun::launcher
