#pragma once

#include <sys/types.h>

#include <map>
#include <set>
#include <string>
#include <vector>

namespace ringrun::launcher {

// Signals every descendant of this process, except the members of the `spared_groups`. A subreaper
// keeps its orphans as descendants, so neither setsid nor a double fork hides one. Returns their
// names.
std::vector<std::string> signal_descendants(int signal, const std::set<pid_t>& spared_groups = {});

// What each of these children and its descendants are doing, such as "'sh' is asleep in do_wait,
// 'make' is running".
std::map<pid_t, std::string> describe_trees(const std::set<pid_t>& children);

}  // namespace ringrun::launcher
