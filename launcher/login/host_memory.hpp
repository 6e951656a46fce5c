#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cache/host_cache.hpp"
#include "launcher/job/plan.hpp"

namespace ringrun::launcher {

// One job's use of the host-check cache.
class HostMemory {
 public:
  using Verbose = std::function<void(const std::string&)>;

  HostMemory(const Plan& plan, Verbose verbose);

  // Looks up the plan's hosts that it has not yet seen.
  void catch_up();

  // The job reads these, and corrects them as it learns.
  cache::Hints& hints(HostIndex host) { return entries_[host].current; }
  // Writes only what has changed, so that an entry expires an hour after it was really checked.
  void save();

  // Nothing if SSH connections are not to be shared.
  const std::optional<std::string>& socket_directory() const { return socket_directory_; }

 private:
  struct Entry {
    std::string key;  // Empty for a host that is not cached.
    cache::Hints stored;
    cache::Hints current;
  };

  const Plan& plan_;
  Verbose verbose_;
  std::optional<cache::HostCache> cache_;
  std::optional<std::string> socket_directory_;
  std::vector<Entry> entries_;
};

// For --clear-cache. Returns what was done, for the user. Throws Error.
std::string clear_cache(const Environment& environment);

}  // namespace ringrun::launcher
