#include "report/statistics/lateness.hpp"

#include <algorithm>
#include <map>
#include <string_view>

namespace ringrun::report {
namespace {

// A submission that follows an operation's end within this share of its delay was waiting for it.
constexpr double kPromptShare = 0.25;
// To stand out, a cost is at least this share of the timeline, and twice any other.
constexpr double kLeastShare = 0.01;

std::optional<size_t> outstanding(const std::vector<double>& costs, double duration) {
  const auto most = std::max_element(costs.begin(), costs.end());
  const auto rivals = [&](double cost) { return 2 * cost > *most; };
  if (costs.size() < 2 || *most < kLeastShare * duration ||
      std::count_if(costs.begin(), costs.end(), rivals) > 1) {
    return std::nullopt;
  }
  return most - costs.begin();
}

std::optional<SlowHost> find_slow_host(const Summary& summary) {
  std::map<std::string_view, double> by_host;
  for (const Rank& rank : summary.ranks) by_host[rank.host] += rank.cost;
  std::vector<double> costs;
  costs.reserve(summary.hosts.size());
  for (const std::string& host : summary.hosts) costs.push_back(by_host[host]);
  const std::optional<size_t> host = outstanding(costs, summary.duration);
  if (!host) return std::nullopt;
  return SlowHost{summary.hosts[*host], costs[*host]};
}

}  // namespace

void Meeting::arrive(size_t rank, double time) {
  arrivals.push_back(time);
  if (time < latest) return;
  latest = time;
  last_rank = rank;
}

void Lateness::add(Meeting& meeting, Burst& burst) {
  std::vector<double>& arrivals = meeting.arrivals;
  if (arrivals.size() < 2) return;
  choose_burst(meeting, burst);
  const auto median = arrivals.begin() + (std::ssize(arrivals) - 1) / 2;
  std::nth_element(arrivals.begin(), median, arrivals.end());
  const double delay = meeting.latest - *median;

  ++summary_.meetings;
  if (delay > 0) ++summary_.ranks[meeting.last_rank].times_last;
  if (delay > burst.longest_delay) {
    burst.longest_delay = delay;
    burst.end_of_longest = meeting.end;
    burst.culprit = meeting.last_rank;
  }
  burst.latest_delay = delay;
  burst.end = std::max(burst.end, meeting.end);
  if (meeting.tensor) {
    burst.tensors.insert(*meeting.tensor);
    known_tensors_.insert(*meeting.tensor);
  }
}

// A trace does not say when a caller blocked, so this goes by what the caller did next.
void Lateness::choose_burst(const Meeting& meeting, Burst& burst) {
  const double first = *std::min_element(meeting.arrivals.begin(), meeting.arrivals.end());
  const bool repeats = meeting.tensor && burst.tensors.contains(*meeting.tensor);
  if (first < (repeats ? burst.end_of_longest : burst.end)) return;
  const bool prompt = first - burst.end < kPromptShare * burst.latest_delay;
  // The gradients of one step, each of which is done before the next has been computed.
  const bool next_gradient = meeting.tensor && known_tensors_.contains(*meeting.tensor) && !repeats;
  if (next_gradient && !prompt && !burst.blocking) return;
  close(burst);
  burst.blocking = prompt;
}

void Lateness::close(Burst& burst) {
  if (burst.longest_delay > 0) summary_.ranks[burst.culprit].cost += burst.longest_delay;
  summary_.cost += burst.longest_delay;
  burst = Burst();
}

void name_straggler(Summary& summary) {
  if (summary.cost == 0) return;
  std::vector<double> costs;
  costs.reserve(summary.ranks.size());
  for (const Rank& rank : summary.ranks) costs.push_back(rank.cost);
  const size_t worst = std::max_element(costs.begin(), costs.end()) - costs.begin();
  summary.straggler = {worst};
  if (!summary.knows_most_arrivals()) return;
  summary.straggler->stands_out = outstanding(costs, summary.duration).has_value();
  if (!summary.straggler->stands_out) summary.slow_host = find_slow_host(summary);
}

}  // namespace ringrun::report
