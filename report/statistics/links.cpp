#include "report/statistics/links.hpp"

#include "report/limits.hpp"

namespace ringrun::report {

uint32_t Links::place(RankInAttempt rank, std::string_view host) {
  check_limit(hosts_.size() + 1, kMaxProcesses, "processes");
  return hosts_[rank] = number_of(host);
}

void Links::add(uint32_t from_host, RankInAttempt to, std::string_view via, Bytes bytes) {
  if (const auto host = hosts_.find(to); host != hosts_.end()) {
    links_[{from_host, host->second, number_of(via)}] += bytes;
  } else {
    early_[{from_host, to, number_of(via)}] += bytes;
  }
  check_limit(links_.size() + early_.size(), kMaxLinks, "pairs of hosts with traffic");
}

std::vector<Link> Links::finish() && {
  for (const auto& [key, bytes] : early_) {
    const auto& [from, to, via] = key;
    const auto host = hosts_.find(to);
    links_[{from, host == hosts_.end() ? number_of("(unknown)") : host->second, via}] += bytes;
  }
  std::vector<Link> links;
  links.reserve(links_.size());
  for (const auto& [key, bytes] : links_) {
    const auto [from, to, via] = key;
    links.push_back({names_[from], names_[to], names_[via], bytes.payload, bytes.protocol});
  }
  return links;
}

uint32_t Links::number_of(std::string_view name) {
  if (const auto found = numbers_.find(name); found != numbers_.end()) return found->second;
  check_limit(name.size(), kMaxLabel, "bytes in the name of a host");
  names_.emplace_back(name);
  return numbers_.emplace(name, numbers_.size()).first->second;
}

}  // namespace ringrun::report
