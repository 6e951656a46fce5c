#include "launcher/agent/process_tree.hpp"

#include <dirent.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <memory>
#include <vector>

#include "common/fd.hpp"
#include "common/format.hpp"
#include "common/text.hpp"

namespace ringrun::launcher {
namespace {

struct Process {
  pid_t id;
  pid_t group;
  std::string name;
  char state;
};

std::multimap<pid_t, Process> processes_by_parent() {
  std::multimap<pid_t, Process> processes;
  const std::unique_ptr<DIR, int (*)(DIR*)> proc(::opendir("/proc"), ::closedir);
  while (const dirent* entry = proc ? ::readdir(proc.get()) : nullptr) {
    const auto id = parse_number<pid_t>(entry->d_name);
    if (!id) continue;
    // "ID (NAME) STATE PARENT GROUP ...", where NAME may hold anything.
    const std::string stat = read_file(formatted("/proc/{}/stat", *id), 256).value_or("");
    const size_t name_start = stat.find('(') + 1;
    const size_t name_end = stat.rfind(')');
    const auto fields = split(std::string_view(stat).substr(name_end + 1), " ");
    if (fields.size() < 3) continue;
    processes.emplace(parse_number<pid_t>(fields[1]).value_or(0),
                      Process{*id, parse_number<pid_t>(fields[2]).value_or(0),
                              stat.substr(name_start, name_end - name_start), fields[0].front()});
  }
  return processes;
}

std::string activity_of(const Process& process) {
  if (process.state == 'R') return "running";
  if (process.state == 'T') return "stopped by a signal";
  if (process.state == 't') return "stopped by a debugger";
  if (process.state == 'Z') return "a zombie";
  const std::string sleep = process.state == 'D' ? "in an uninterruptible wait" : "asleep";
  // The kernel's function, or 0 if it does not tell.
  const std::string place = read_file(formatted("/proc/{}/wchan", process.id), 64).value_or("");
  return place.empty() || place == "0" ? sleep : formatted("{} in {}", sleep, place);
}

}  // namespace

std::map<pid_t, std::string> describe_trees(const std::set<pid_t>& children) {
  constexpr size_t kMostDescriptions = 4;
  auto processes = processes_by_parent();
  std::map<pid_t, std::string> trees;
  while (auto root = processes.extract(::getpid())) {
    if (!children.contains(root.mapped().id)) continue;
    std::vector<Process> tree{root.mapped()};
    std::vector<std::string> descriptions;
    for (size_t next = 0; next < tree.size() && descriptions.size() < kMostDescriptions; ++next) {
      std::string text = formatted("{} is {}", in_quotes(tree[next].name), activity_of(tree[next]));
      if (std::find(descriptions.begin(), descriptions.end(), text) == descriptions.end()) {
        descriptions.push_back(std::move(text));
      }
      while (const auto child = processes.extract(tree[next].id)) tree.push_back(child.mapped());
    }
    trees.emplace(tree.front().id, joined(descriptions, ", "));
  }
  return trees;
}

std::vector<std::string> signal_descendants(int signal, const std::set<pid_t>& spared_groups) {
  auto processes = processes_by_parent();
  std::vector<std::string> names;
  std::vector<pid_t> parents{::getpid()};
  while (!parents.empty()) {
    const pid_t parent = parents.back();
    parents.pop_back();
    while (const auto child = processes.extract(parent)) {
      const Process& process = child.mapped();
      parents.push_back(process.id);
      if (spared_groups.contains(process.group)) continue;
      ::kill(process.id, signal);
      names.push_back(in_quotes(process.name));
    }
  }
  return names;
}

}  // namespace ringrun::launcher
