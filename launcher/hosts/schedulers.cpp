#include "launcher/hosts/schedulers.hpp"

#include <algorithm>
#include <array>

#include "common/fd.hpp"
#include "common/settings.hpp"
#include "common/text.hpp"
#include "launcher/hosts/hostfile.hpp"
#include "launcher/hosts/ranges.hpp"
#include "launcher/hosts/siblings.hpp"
#include "launcher/options/value.hpp"
#include "launcher/options/words.hpp"

namespace ringrun::launcher {
namespace {

// "2(x3),1" is 2, 2, 2, 1.
std::vector<uint32_t> slurm_counts(const Environment& environment, const char* name) {
  const Value value{name, variable(environment, name).value_or("")};
  std::vector<uint32_t> counts;
  for (const std::string_view item : split(value.text, ",")) {
    const size_t open = item.ends_with(')') ? item.find("(x") : std::string_view::npos;
    const auto count = parse_number<uint32_t>(item.substr(0, open));
    const auto times = open == std::string_view::npos
                           ? 1U
                           : parse_number<uint32_t>(item.substr(open + 2, item.size() - open - 3));
    if (!count || !times || *count > kMaxRanks || counts.size() + *times > kMaxHosts) {
      value.reject(formatted("counts such as 2(x3),1 for up to {} hosts", kMaxHosts));
    }
    counts.insert(counts.end(), *times, *count);
  }
  return counts;
}

// The tasks that the job asked for on each of its nodes.
std::vector<uint32_t> slurm_slots(const Environment& environment, size_t nodes) {
  std::vector<uint32_t> slots = slurm_counts(environment, "SLURM_TASKS_PER_NODE");
  if (slots.size() == nodes) return slots;
  // srun overwrites that variable with the layout of its step, which may span fewer nodes.
  if (!slots.empty() && !in_srun_step(environment)) {
    throw UsageError("it names {} hosts, but SLURM_TASKS_PER_NODE has counts for {}", nodes,
                     slots.size());
  }
  const auto tasks = number_in(environment, "SLURM_NTASKS_PER_NODE");
  slots = slurm_counts(environment, "SLURM_JOB_CPUS_PER_NODE");
  if (tasks || slots.size() != nodes) {
    slots.assign(nodes, tasks.value_or(1));
    return slots;
  }
  const uint32_t cpus = std::max(number_in(environment, "SLURM_CPUS_PER_TASK").value_or(1), 1U);
  for (uint32_t& count : slots) count = std::max(count / cpus, 1U);
  return slots;
}

Roster slurm_roster(const std::string& node_list, const Environment& environment) {
  std::vector<std::string> nodes;
  for (const std::string_view item : list_items(node_list)) {
    const std::vector<std::string> names = parse_host_entry(item).names;
    nodes.insert(nodes.end(), names.begin(), names.end());
    if (nodes.size() > kMaxHosts) throw UsageError("over the limit of {} hosts", kMaxHosts);
  }
  const std::vector<uint32_t> slots = slurm_slots(environment, nodes.size());
  Roster roster;
  for (size_t i = 0; i < nodes.size(); ++i) roster.add({nodes[i]}, {Slots{.count = slots[i]}});
  return roster;
}

// "a 4 b 2".
Roster counted_roster(const std::string& pairs, const Environment& /*environment*/) {
  const auto words = split(pairs, " \t\n");
  Roster roster;
  for (size_t i = 0; i < words.size(); i += 2) {
    const Value count{formatted("the slot count of {}", excerpt(words[i])),
                      std::string(i + 1 < words.size() ? words[i + 1] : "")};
    const std::vector<std::string> names = parse_host_entry(words[i]).names;
    roster.add(names, {Slots{.count = count.integer(0, kMaxRanks)}});
  }
  return roster;
}

Roster listed_roster(const std::string& list, const Environment& /*environment*/) {
  return read_host_list(list);
}

Roster file_roster(const std::string& path, const Environment& /*environment*/) {
  return read_hostfile(path);
}

struct Source {
  std::string_view variable;
  HostSource scheduler;
  Roster (*read)(const std::string& value, const Environment&);
};

constexpr auto kSources = std::to_array<Source>({
    {"SLURM_JOB_NODELIST", HostSource::kSlurm, slurm_roster},
    {"PBS_NODEFILE", HostSource::kPbs, file_roster},
    {"LSB_MCPU_HOSTS", HostSource::kLsf, counted_roster},
    {"LSB_DJOB_HOSTFILE", HostSource::kLsf, file_roster},
    {"LSB_HOSTS", HostSource::kLsf, listed_roster},
});

uint32_t count_listed(const Environment& environment, std::string_view name) {
  return static_cast<uint32_t>(split(variable(environment, name).value_or(""), ",").size());
}

// The total of a request such as "4" or "a100:2,v100:1".
uint32_t count_requested(const Environment& environment, std::string_view name) {
  const std::string request = variable(environment, name).value_or("");
  uint32_t total = 0;
  for (const std::string_view item : split(request, ",")) {
    total += parse_number<uint16_t>(item.substr(item.rfind(':') + 1)).value_or(0);
  }
  return total;
}

}  // namespace

std::optional<Allocation> find_allocation(const Environment& environment) {
  for (const Source& source : kSources) {
    const auto value = variable(environment, source.variable);
    if (!value) continue;
    Roster roster = reading(source.variable, [&] { return source.read(*value, environment); });
    return Allocation{std::move(roster), source.scheduler, source.variable};
  }
  return std::nullopt;
}

uint32_t allocated_gpus_per_host(const HostList& list, const Environment& environment) {
  const auto hosts = static_cast<uint32_t>(list.hosts.size());
  if (list.source == HostSource::kPbs || list.source == HostSource::kLsf) {
    // Torque lists every GPU of the job in a file. PBS Pro and LSF only show this host's.
    const auto path = variable(environment, "PBS_GPUFILE");
    const auto gpus = path ? read_file(*path, kMaxHostfileBytes) : std::nullopt;
    if (gpus) return static_cast<uint32_t>(split(*gpus, "\r\n").size()) / hosts;
    return count_listed(environment, "CUDA_VISIBLE_DEVICES");
  }
  // Only the requests are set in salloc's shell, which runs on none of the job's nodes.
  const uint32_t nodes =
      std::max(number_in(environment, "SLURM_JOB_NUM_NODES").value_or(hosts), 1U);
  for (const uint32_t count : {count_requested(environment, "SLURM_GPUS_ON_NODE"),
                               count_listed(environment, "SLURM_JOB_GPUS"),
                               count_requested(environment, "SLURM_GPUS_PER_NODE"),
                               count_requested(environment, "SLURM_GPUS") / nodes}) {
    if (count > 0) return count;
  }
  return 0;
}

}  // namespace ringrun::launcher
