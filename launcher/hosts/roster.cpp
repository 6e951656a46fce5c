#include "launcher/hosts/roster.hpp"

#include <algorithm>

#include "launcher/hosts/ranges.hpp"

namespace ringrun::launcher {
namespace {

// Returns false if both are set and differ.
template <class Field>
bool adopt(Field& known, const Field& said) {
  if (known == Field{}) known = said;
  return said == Field{} || said == known;
}

std::string since(size_t line) {
  return line == 0 ? "" : formatted(" (first listed on line {})", line);
}

}  // namespace

void Roster::merge(Member& member, const HostSettings& settings) {
  Host& host = member.host;
  const auto require = [&](bool agrees, std::string_view what) {
    if (agrees) return;
    throw UsageError("{}{} is given two different {}; keep one, or use an ssh alias for each",
                     host.name, since(member.first_line), what);
  };
  require(adopt(host.user, settings.user), "users");
  require(adopt(host.port, settings.port), "ports");
  require(adopt(host.identity_file, settings.identity_file), "keys");
  require(adopt(host.directory, settings.directory), "directories");
  member.counted = member.counted || settings.slots;

  const Slots more = settings.slots.value_or(Slots{});
  if (more.per_gpu != host.slots.per_gpu) {
    throw UsageError("{}{} is given both gpu and a number of slots; keep one", host.name,
                     since(member.first_line));
  }
  host.slots.count = more.per_gpu ? more.count : host.slots.count + more.count;
  if (host.slots.count > kMaxRanks) {
    throw UsageError("{} is over the limit of {} slots", host.name, kMaxRanks);
  }
}

void Roster::add(const std::vector<std::string>& names, const HostSettings& settings, size_t line) {
  mentions_ += names.size();
  if (mentions_ > kMaxRanks) throw UsageError("over the limit of {} entries", kMaxRanks);
  for (const std::string& name : names) {
    const auto [position, is_new] = positions_.try_emplace(name, members_.size());
    if (is_new) {
      if (members_.size() == kMaxHosts) throw UsageError("over the limit of {} hosts", kMaxHosts);
      const Slots none{.count = 0, .per_gpu = settings.slots && settings.slots->per_gpu};
      members_.push_back({{.name = name, .slots = none}, line});
    }
    merge(members_[position->second], settings);
  }
}

bool Roster::has_slots() const {
  return std::any_of(members_.begin(), members_.end(),
                     [](const Member& member) { return member.host.slots.count > 0; });
}

HostList Roster::finish(HostSource source, std::optional<Slots> slots_per_host) && {
  HostList list{.source = source, .warnings = std::move(warnings_)};
  uint64_t total = 0;
  for (Member& member : members_) {
    if (member.host.slots.count == 0) continue;
    // A flag overrides a file or a scheduler, but not a count that was given for this very job.
    const bool keeps_count =
        (source == HostSource::kFlag || source == HostSource::kScript) && member.counted;
    if (slots_per_host && !keeps_count) member.host.slots = *slots_per_host;
    total += member.host.slots.count;
    list.hosts.push_back(std::move(member.host));
  }
  if (members_.empty()) throw UsageError("no host is listed");
  if (total == 0) throw UsageError("every host has 0 slots");
  if (total > kMaxRanks) throw UsageError("{} slots are over the limit of {}", total, kMaxRanks);
  return list;
}

Roster read_host_list(std::string_view list) {
  Roster roster;
  for (const std::string_view item : list_items(list)) {
    const HostEntry entry = parse_host_entry(item);
    roster.add(entry.names, entry.settings);
  }
  return roster;
}

}  // namespace ringrun::launcher
