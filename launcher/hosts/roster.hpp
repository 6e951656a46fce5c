#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "common/error.hpp"
#include "launcher/hosts/entry.hpp"
#include "launcher/hosts/host.hpp"

namespace ringrun::launcher {

// Gathers the hosts of one source. A host that is named again keeps its place and adds its slots.
class Roster {
 public:
  // `line` is where the entry stands, if the source is a file. Throws UsageError.
  void add(const std::vector<std::string>& names, const HostSettings& settings, size_t line = 0);
  void warn(std::string warning) { warnings_.push_back(std::move(warning)); }

  bool has_slots() const;

  // Applies --slots-per-host and drops the hosts that were given no slots. Throws UsageError.
  HostList finish(HostSource source, std::optional<Slots> slots_per_host) &&;

 private:
  struct Member {
    Host host;
    size_t first_line;
    bool counted = false;  // Its slots were stated, not implied by naming it.
  };
  static void merge(Member& member, const HostSettings& settings);

  std::vector<Member> members_;
  std::unordered_map<std::string, size_t> positions_;
  std::vector<std::string> warnings_;
  size_t mentions_ = 0;
};

// The hosts of a list such as "a:2,n[1-4]:gpu,b". Throws UsageError.
Roster read_host_list(std::string_view list);

// Calls `read`, and puts `place` before the message of its UsageError.
template <class Function>
auto reading(std::string_view place, Function read) {
  try {
    return read();
  } catch (const UsageError& error) {
    throw UsageError("{}: {}", place, error.what());
  }
}

}  // namespace ringrun::launcher
