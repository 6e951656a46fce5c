#include "collector/traffic_account.hpp"

#include <algorithm>

#include "common/format.hpp"
#include "common/units.hpp"

namespace ringrun::collector {
namespace {

constexpr size_t kMostHostsShown = 16;

size_t index_of(Via via) { return static_cast<size_t>(via); }

bool is_empty(const TrafficAccount::Bytes& bytes) { return bytes.payload + bytes.protocol == 0; }

}  // namespace

TrafficAccount::Bytes& TrafficAccount::Bytes::operator+=(const Bytes& more) {
  payload += more.payload;
  protocol += more.protocol;
  return *this;
}

void TrafficAccount::add(const Source& source, const Traffic& traffic, bool lost) {
  if (lost) lost_ranks_.insert(source.rank);
  HostTotal& host = hosts_.try_emplace(source.host, HostTotal{source.rank}).first->second;
  host.first_rank = std::min(host.first_rank, source.rank);
  for (const Sent& sent : traffic.sent) {
    const Bytes bytes{sent.payload, sent.protocol};
    total_.at(index_of(sent.via)) += bytes;
    host.sent.at(index_of(sent.via)) += bytes;
    routes_[{source.rank, sent.to, sent.via}] += bytes;
  }
  minimum_[index_of(Via::kSharedMemory)] += traffic.least_within_hosts;
  minimum_[index_of(Via::kTcp)] += traffic.least_between_hosts;
}

std::vector<TrafficAccount::Host> TrafficAccount::hosts() const {
  std::multimap<uint32_t, Host> by_rank;
  for (const auto& [name, host] : hosts_) by_rank.emplace(host.first_rank, Host{name, host.sent});
  std::vector<Host> hosts;
  hosts.reserve(by_rank.size());
  for (const auto& [rank, host] : by_rank) hosts.push_back(host);
  return hosts;
}

std::string TrafficAccount::table() const {
  const std::vector<uint32_t> lost(lost_ranks_.begin(), lost_ranks_.end());
  const std::string title =
      lost.empty()
          ? "traffic"
          : formatted("traffic, less up to a second's from the killed {}", describe_ranks(lost));
  if (routes_.empty()) return title + ": the ranks sent nothing through ringrun's library";
  size_t width = 0;
  for (const auto& [name, host] : hosts_) width = std::max(width, name.size());
  width = std::max<size_t>(width + 7, 28);
  const auto row = [&](std::string_view name, const Bytes& bytes) {
    return formatted("\n  {:{}} {:>10} {:>10}", name, width, readable_bytes(bytes.payload),
                     readable_bytes(bytes.protocol));
  };
  std::string text = formatted("{}\n  {:{}} {:>10} {:>10} {:>10} {:>13}", title, "", width,
                               "payload", "protocol", "minimum", "sent/minimum");
  for (const auto& [via, name] : {std::pair{Via::kTcp, "between hosts, by TCP"},
                                  {Via::kSharedMemory, "within hosts, shared memory"},
                                  {Via::kNccl, "NCCL (computed, not counted)"}}) {
    const size_t index = index_of(via);
    const Bytes& total = total_[index];
    if (is_empty(total)) continue;
    text += row(name, total);
    if (via != Via::kNccl && is_complete() && minimum_.at(index) > 0) {
      text += formatted(" {:>10} {:>13.3f}", readable_bytes(minimum_.at(index)),
                        static_cast<double>(total.payload + total.protocol) /
                            static_cast<double>(minimum_.at(index)));
    }
    if (hosts_.size() == 1) continue;
    std::vector<Host> busiest = hosts();
    std::stable_sort(busiest.begin(), busiest.end(), [&](const Host& a, const Host& b) {
      return hosts_.size() > kMostHostsShown && a.sent[index].payload > b.sent[index].payload;
    });
    busiest.resize(std::min(busiest.size(), kMostHostsShown));
    for (const Host& host : busiest) text += row("  from " + host.name, host.sent[index]);
    if (const size_t more = hosts_.size() - busiest.size(); more > 0) {
      text += formatted("\n    and {} more, none of which sent more", more);
    }
  }
  return text;
}

}  // namespace ringrun::collector
