// What users, schedulers and other programs write.
#include <algorithm>
#include <set>

#include "common/text.hpp"
#include "launcher/hosts/hostfile.hpp"
#include "launcher/hosts/sources.hpp"
#include "launcher/nodes/membership.hpp"
#include "launcher/options/command_line.hpp"
#include "launcher/options/words.hpp"
#include "rendezvous/meeting/task.hpp"
#include "rendezvous/ticket.hpp"
#include "report/output/json.hpp"
#include "report/output/page.hpp"
#include "report/output/wording.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace ringrun::fuzz {
namespace {

using namespace launcher;
using Duration = Options::Duration;

// Checks what the rest of the launcher relies on, and returns the list as -H would take it.
std::string checked_list(const HostList& list) {
  std::string text;
  std::set<std::string_view> names;
  uint64_t slots = 0;
  for (const Host& host : list.hosts) {
    require(is_word(host.name, "_.-:%") && host.name[0] != '-' && host.name.size() <= 253,
            "a host's name is safe as an argument of ssh");
    require(host.user.empty() || (is_word(host.user, "_.-@\\+") && host.user[0] != '-'),
            "a user's name is safe as an argument of ssh");
    require(names.insert(host.name).second && host.slots.count > 0,
            "a host stands once, with slots");
    slots += host.slots.count;
    if (!host.user.empty()) text += host.user + "@";
    text += host.name.find(':') == std::string::npos ? host.name : "[" + host.name + "]";
    text += host.slots.per_gpu ? ":gpu," : formatted(":{},", host.slots.count);
  }
  require(!names.empty() && names.size() <= kMaxHosts && slots <= kMaxRanks,
          "a host list is within the limits");
  return text;
}

std::optional<std::string> read_list(std::string_view text) {
  return accepted<UsageError>(
      [&] { return checked_list(read_host_list(text).finish(HostSource::kFlag, {})); });
}

void host_list(std::string_view input) {
  if (const auto list = read_list(input)) {
    require(read_list(*list) == list, "a host list makes a round trip");
  }
}

// A discovery script's output has the same grammar.
void hostfile(std::string_view input) {
  const auto read = [](std::string_view text, HostSource source, std::optional<Slots> slots) {
    return accepted<UsageError>(
        [&] { return checked_list(read_host_lines(text, "hosts").finish(source, slots)); });
  };
  const auto list = read(input, HostSource::kFile, {});
  std::string from_windows = "# Saved elsewhere\r\n";
  for (const char each : input) from_windows += each == '\n' ? "\r\n" : std::string(1, each);
  require(read(from_windows, HostSource::kFile, {}) == list, "line ends do not matter");
  read(input, HostSource::kScript, Slots{.count = 4});
}

// A line of NAME=VALUE for each variable. Where that would name a file, the value is its content.
Environment environment_of(std::string_view input) {
  Environment environment;
  for (const std::string_view line : split(input, std::string_view("\n\0", 2))) {
    const size_t equals = line.find('=');
    environment.emplace(line.substr(0, equals), line.substr(equals + 1));
  }
  for (const char* name : {"PBS_NODEFILE", "PBS_GPUFILE", "LSB_DJOB_HOSTFILE"}) {
    if (!environment.contains(name)) continue;
    std::string& value = environment[name];
    std::replace(value.begin(), value.end(), ';', '\n');
    value = scratch_file(name, value);
  }
  environment["XDG_CACHE_HOME"] = scratch_path("cache");
  return environment;
}

void find_hosts(const Options& options, const Environment& environment) {
  const auto list = accepted<UsageError>([&] { return resolve_hosts(options, environment); });
  if (list) {
    checked_list(*list);
    idle_gpu_notice(*list, options, environment);
  }
  const auto node = accepted<UsageError>([&] { return find_membership(options, environment); });
  require(!node || !*node || (*node)->rank < (*node)->count, "a node is one of the job's");
}

void scheduler(std::string_view input) {
  const Environment environment = environment_of(input);
  find_hosts({}, environment);
  const auto task = accepted([&] { return rendezvous::find_task(environment); });
  require(!task || !*task || (*task)->rank < (*task)->size, "a task is one of the job's");
}

void ticket(std::string_view input) {
  const auto recoded = [](const Environment& environment) {
    Environment exported;
    if (const auto found = rendezvous::import_ticket(environment)) export_ticket(*found, exported);
    return exported;
  };
  if (const auto exported = accepted([&] { return recoded(environment_of(input)); })) {
    require(recoded(*exported) == *exported, "a ticket makes a round trip");
  }
}

Inputs ticket_seeds() {
  Inputs seeds;
  for (const char* address : {"192.0.2.1", "fd00::1"}) {
    Environment environment;
    rendezvous::export_ticket({{address, 29400}, {}, 1, 2, {40000, 40020}, 3}, environment);
    std::string& seed = seeds.emplace_back();
    for (const auto& [name, value] : environment) seed += formatted("{}={}\n", name, value);
  }
  return seeds;
}

void check_options(const std::vector<std::string>& arguments) {
  const Environment environment = environment_of("HOME=/home/user");
  auto options = accepted<UsageError>([&] { return parse_options(arguments, environment); });
  if (!options || options->mode == Mode::kHelp || options->mode == Mode::kVersion) return;
  require(options->fewest_ranks() >= 1 && options->most_ranks() <= kMaxRanks,
          "the number of ranks is within the limits");
  for (const Duration time :
       {options->start_timeout, options->heartbeat_timeout, options->grace_period,
        options->elastic_timeout, options->restart_delay, options->timeout.value_or(Duration())}) {
    require(time >= Duration() && time < std::chrono::years(200), "a time fits the clock");
  }
  for (const auto& [name, value] : options->exports) {
    require(!name.empty() && name.find('=') == std::string::npos, "a variable has a name");
  }
  options->hostfile.reset();
  options->secret_file.clear();
  find_hosts(*options, environment);
}

// An argument on each line.
void command_line(std::string_view input) {
  const auto words = split(input, std::string_view("\n\0", 2));
  const std::vector<std::string> arguments(words.begin(), words.end());
  const auto line = accepted<UsageError>([&] { return split_command_line(arguments); });
  if (!line) return;
  require(line->command.size() <= arguments.size() &&
              std::equal(line->command.rbegin(), line->command.rend(), arguments.rbegin()),
          "the command is passed on as it was given");
  const auto reads_a_file = [](const Setting& each) {
    return each.flag->name() == "--config-file";
  };
  if (std::none_of(line->settings.begin(), line->settings.end(), reads_a_file)) {
    check_options(arguments);
  }
}

Inputs command_line_seeds() {
  Inputs seeds;
  for (const Flag* flag : all_flags()) {
    seeds.push_back(formatted("{}\n{}train", flag->name(), flag->value_name.empty() ? "" : "2\n"));
  }
  return seeds;
}

void config_file(std::string_view input) {
  check_options({"--config-file", scratch_file("config.yaml", input), "train"});
}

Inputs config_file_seeds() {
  Inputs seeds;
  for (const Flag* flag : all_flags()) {
    std::string key(flag->config_key);
    if (key.empty()) continue;
    if (const size_t dot = key.find('.'); dot != std::string::npos) key.replace(dot, 1, ":\n  ");
    seeds.push_back(formatted("{}: {}\n", key, flag->value_name.empty() ? "true" : "2"));
  }
  return seeds;
}

void trace(std::string_view input) {
  const auto summary = accepted([&] { return report::summarize(scratch_file("trace", input)); });
  if (!summary) return;
  require(is_strict_json(report::as_json(*summary)), "the report's JSON is strict");
  const std::string text = report::as_text(*summary, 3);
  const auto is_control = [](unsigned char each) { return each < ' ' && each != '\n'; };
  require(std::none_of(text.begin(), text.end(), is_control), "a trace cannot drive a terminal");
  require(report::as_page(*summary, "title", 3).find("<script") == std::string::npos,
          "a trace cannot add markup to the page");
}

}  // namespace

std::vector<Target> text_targets() {
  return {{"host_list", host_list},
          {"hostfile", hostfile},
          {"scheduler", scheduler},
          {"ticket", ticket, ticket_seeds},
          {"command_line", command_line, command_line_seeds},
          {"config_file", config_file, config_file_seeds},
          {"trace", trace}};
}

}  // namespace ringrun::fuzz
