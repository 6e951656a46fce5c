#include "launcher/login/host_memory.hpp"

#include <algorithm>
#include <filesystem>

#include "cache/directories.hpp"
#include "common/error.hpp"
#include "launcher/login/shared_connections.hpp"

namespace ringrun::launcher {
namespace {

// A home directory may be shared by launchers on machines whose routes differ.
std::string key_of(const Plan& plan, const PlannedHost& host) {
  return formatted("{}@{}:{} by {} from {}", host.user, host.name, host.port,
                   host.carrier == Carrier::kSrun ? "srun" : digest(joined(plan.options.rsh, " ")),
                   plan.machine);
}

std::string describe(const cache::Hints& hints) {
  std::string text = "agent " + hints.agent_path;
  if (!hints.routes.peer_addresses.empty()) {
    text += formatted(", {} rendezvous, next host at {}",
                      hints.routes.tunnelled ? "tunnelled" : "direct",
                      joined(hints.routes.peer_addresses, " "));
  }
  return text;
}

bool may_use_ssh(const Plan& plan) {
  const auto does = [](const PlannedHost& host) { return host.carrier == Carrier::kSsh; };
  return plan.options.discovery_script || std::any_of(plan.hosts.begin(), plan.hosts.end(), does) ||
         std::any_of(plan.spares.begin(), plan.spares.end(), does);
}

bool is_all_local(const Plan& plan) {
  if (plan.may_span_hosts()) return false;
  return (plan.hosts.empty() ? plan.spares[0] : plan.hosts[0]).carrier == Carrier::kLocal;
}

}  // namespace

HostMemory::HostMemory(const Plan& plan, Verbose verbose)
    : plan_(plan), verbose_(std::move(verbose)) {
  if (plan.options.disable_cache || is_all_local(plan)) return;
  const auto directory = cache::cache_directory(plan.environment);
  if (!directory || !cache::make_private_directory(*directory)) {
    verbose_("there is no private, writable cache directory; running without a cache");
    return;
  }
  cache_.emplace(*directory);
  for (const std::string& candidate : cache::socket_directories(*directory, plan.environment)) {
    if (!socket_directory_ && may_use_ssh(plan) && cache::make_private_directory(candidate)) {
      socket_directory_ = candidate;
    }
  }
}

void HostMemory::catch_up() {
  const auto now = std::chrono::system_clock::now();
  for (HostIndex host = entries_.size(); host < plan_.hosts.size(); ++host) {
    Entry& entry = entries_.emplace_back();
    if (!cache_) continue;
    entry.key = key_of(plan_, plan_.hosts[host]);
    const std::optional<cache::Hints> found = cache_->load(entry.key, now);
    verbose_(formatted("{}: cache {}", plan_.hosts[host].name,
                       found ? "hit: " + describe(*found) : "miss"));
    entry.current = entry.stored = found.value_or(cache::Hints{});
  }
}

void HostMemory::save() {
  for (Entry& entry : entries_) {
    if (!cache_ || entry.current == entry.stored) continue;
    if (!cache_->store(entry.key, entry.current, std::chrono::system_clock::now())) {
      return verbose_("the cache cannot be written");
    }
    entry.stored = entry.current;
  }
}

std::string clear_cache(const Environment& environment) {
  const auto directory = cache::cache_directory(environment);
  if (!directory) return "there is no cache, since HOME is not set";
  size_t connections = 0;
  for (const std::string& sockets : cache::socket_directories(*directory, environment)) {
    connections += close_shared_connections(sockets, environment);
  }
  std::error_code error;
  std::filesystem::remove_all(*directory, error);
  if (error && error != std::errc::not_a_directory)
    throw Error("cannot empty {}: {}", in_quotes(*directory), error.message());
  return formatted("emptied {} and closed {} shared SSH connection{}", *directory, connections,
                   connections == 1 ? "" : "s");
}

}  // namespace ringrun::launcher
