#include "collector/hang_report.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <tuple>
#include <vector>

#include "common/format.hpp"
#include "common/text.hpp"

namespace ringrun::collector {
namespace {

using Ranks = std::vector<uint32_t>;
using Standing = RankView::Standing;
using std::chrono::milliseconds;

constexpr size_t kMostWaitsShown = 16;
constexpr size_t kMostGroupsShown = 32;
constexpr size_t kMostHostsNamed = 4;

// Operations for which the same ranks wait for the same others.
struct Standstill {
  uint32_t set;
  Ranks waiting;
  Ranks missing;
  std::string label;  // Of the oldest.
  milliseconds waited{};
  size_t operations = 0;
};

struct SetView {
  Ranks members;
  std::map<uint32_t, const SetState*> states;  // By rank.
  std::map<uint64_t, const Wait*> longest;     // By key.
};

std::map<std::pair<uint32_t, uint32_t>, SetView> sets_of(std::span<const RankView> ranks) {
  std::map<std::pair<uint32_t, uint32_t>, SetView> sets;  // By round and set.
  for (uint32_t rank = 0; rank < ranks.size(); ++rank) {
    const std::optional<State>& state = ranks[rank].state;
    if (!state) continue;
    for (const SetState& own : state->sets) {
      SetView& set = sets[{ranks[rank].round, own.set}];
      if (set.members.empty()) set.members = own.ranks;
      set.states[rank] = &own;
      for (const Wait& wait : own.oldest) {
        const Wait*& longest = set.longest[wait.key];
        if (longest == nullptr || wait.waited > longest->waited) longest = &wait;
      }
    }
  }
  for (auto& [number, set] : sets) {
    if (number.second != 0) continue;
    set.members.resize(ranks.size());
    std::iota(set.members.begin(), set.members.end(), 0);
  }
  return sets;
}

// The members that have the operation pending, and those that it lacks. One that has joined is
// neither, unless the operation is the join.
std::pair<Ranks, Ranks> divide(const SetView& set, uint64_t key) {
  std::pair<Ranks, Ranks> sides;
  for (const uint32_t rank : set.members) {
    const auto found = set.states.find(rank);
    const SetState* state = found == set.states.end() ? nullptr : found->second;
    if (state != nullptr && std::binary_search(state->keys.begin(), state->keys.end(), key)) {
      sides.first.push_back(rank);
    } else if (state == nullptr || !state->joined) {
      sides.second.push_back(rank);
    }
  }
  return sides;
}

std::vector<Standstill> standstills_of(std::span<const RankView> ranks) {
  std::vector<Standstill> found;
  for (const auto& [number, set] : sets_of(ranks)) {
    // The rank that has waited longest lists its operations oldest first, which breaks ties.
    std::vector<const Wait*> waits;
    waits.reserve(set.longest.size());
    for (const auto& [key, wait] : set.longest) waits.push_back(wait);
    std::sort(waits.begin(), waits.end(), [](const Wait* a, const Wait* b) {
      return a->waited != b->waited ? a->waited > b->waited : std::less()(a, b);
    });
    std::map<std::pair<Ranks, Ranks>, size_t> places;
    for (const Wait* wait : waits) {
      const auto [place, is_new] = places.try_emplace(divide(set, wait->key), found.size());
      const auto& [waiting, missing] = place->first;
      if (is_new) found.push_back({number.second, waiting, missing, wait->label, wait->waited});
      ++found[place->second].operations;
    }
  }
  std::stable_sort(found.begin(), found.end(),
                   [](const Standstill& a, const Standstill& b) { return a.waited > b.waited; });
  return found;
}

std::string describe(const Standstill& standstill, Durations durations) {
  const auto verb = [](const Ranks& ranks) { return ranks.size() == 1 ? "has" : "have"; };
  std::string text =
      formatted("{} {} waited ", describe_ranks(standstill.waiting), verb(standstill.waiting));
  if (durations == Durations::kShown) {
    const int64_t seconds = standstill.waited / std::chrono::seconds(1);
    text += seconds > 0 ? formatted("{} s ", seconds) : "under 1 s ";
  }
  text += "in " + standstill.label;
  if (standstill.operations > 1) text += formatted(" and {} more", standstill.operations - 1);
  if (standstill.set != 0) text += formatted(" of process set {}", standstill.set);
  if (standstill.missing.empty()) return text + "; all have arrived";
  return formatted("{}; {} {} not arrived", text, describe_ranks(standstill.missing),
                   verb(standstill.missing));
}

std::string condition_of(const RankView& view) {
  if (view.standing == Standing::kExited) return "exited";
  std::string condition;
  if (view.state) {
    const auto& sets = view.state->sets;
    const auto is_busy = [](const SetState& set) { return !set.keys.empty(); };
    // A rank that waits in the library sleeps or spins there, which says nothing.
    if (std::any_of(sets.begin(), sets.end(), is_busy)) return "waiting";
    condition = "in no operation";
  } else if (view.standing == Standing::kJoined) {
    condition = "no answer";
  } else if (view.standing == Standing::kOutside) {
    condition = "ringrun_init not called";
  } else {
    condition = "finalized";
  }
  return view.processes.empty() ? condition : formatted("{}; {}", condition, view.processes);
}

std::string hosts_of(const Ranks& group, std::span<const RankView> ranks) {
  std::set<std::string_view> seen;
  std::vector<std::string> names;
  for (const uint32_t rank : group) {
    const std::string& host = ranks[rank].host;
    if (seen.insert(host).second && names.size() < kMostHostsNamed) names.push_back(host);
  }
  const size_t more = seen.size() - names.size();
  return joined(names, ", ") + (more > 0 ? formatted(" and {} more", more) : "");
}

// Ranks in the same condition and with the same stacks. The odd ones out come first.
std::string describe_groups(std::span<const RankView> ranks) {
  using Likeness = std::pair<std::string, std::string_view>;
  std::map<Likeness, Ranks> alike;
  for (uint32_t rank = 0; rank < ranks.size(); ++rank) {
    const std::optional<State>& state = ranks[rank].state;
    alike[{condition_of(ranks[rank]), state ? std::string_view(state->stacks) : ""}].push_back(
        rank);
  }
  std::map<std::tuple<bool, size_t, uint32_t>, const Likeness*> order;
  for (const auto& [likeness, group] : alike) {
    order[{likeness.first == "waiting", group.size(), group.front()}] = &likeness;
  }
  std::string text;
  Ranks rest;
  size_t shown = 0;
  for (const auto& [place, likeness] : order) {
    const Ranks& group = alike.at(*likeness);
    if (++shown > kMostGroupsShown) {
      rest.insert(rest.end(), group.begin(), group.end());
      continue;
    }
    text += formatted("\n  {} on {}: {}", describe_ranks(group), hosts_of(group, ranks),
                      likeness->first);
    for (const std::string_view line : split(likeness->second, "\n")) {
      text += formatted("\n    {}", line);
    }
  }
  std::sort(rest.begin(), rest.end());
  return rest.empty() ? text : formatted("{}\n  not shown: {}", text, describe_ranks(rest));
}

}  // namespace

std::string describe_hang(std::span<const RankView> ranks, Durations durations) {
  const std::vector<Standstill> standstills = standstills_of(ranks);
  std::string text;
  for (size_t index = 0; index < std::min(standstills.size(), kMostWaitsShown); ++index) {
    text += "\n  " + describe(standstills[index], durations);
  }
  if (standstills.size() > kMostWaitsShown) {
    text += formatted("\n  and {} more such lines", standstills.size() - kMostWaitsShown);
  }
  const auto has_answered = [](const RankView& view) { return view.state.has_value(); };
  if (standstills.empty() && std::any_of(ranks.begin(), ranks.end(), has_answered)) {
    text += "\n  no rank that answered is in an operation";
  }
  return text + describe_groups(ranks);
}

}  // namespace ringrun::collector
