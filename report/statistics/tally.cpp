#include "report/statistics/tally.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "report/limits.hpp"

namespace ringrun::report {
namespace {

template <class Row, class Key>
void sort_by(std::vector<Row>& rows, Key key) {
  std::stable_sort(rows.begin(), rows.end(),
                   [&](const Row& left, const Row& right) { return key(left) < key(right); });
}

}  // namespace

size_t Tally::tensor(std::string_view name, std::string_view collective) {
  key_.assign(collective).append(1, '\0').append(name);
  const auto [entry, is_new] = tensors_.try_emplace(key_, tensors_.size());
  if (is_new) {
    check_limit(tensors_.size(), kMaxNames, kTensorNames);
    count_name(key_);
    summary.tensors.push_back({std::string(name), std::string(collective)});
  }
  return entry->second;
}

size_t Tally::rank(uint64_t number, std::string_view host) {
  const auto [entry, is_new] = ranks_.try_emplace({number, std::string(host)}, ranks_.size());
  if (is_new) {
    check_limit(ranks_.size(), kMaxProcesses, "ranks");
    count_name(host);
    summary.ranks.push_back({number, std::string(host)});
  }
  return entry->second;
}

size_t Tally::phase(std::string_view name, Kind kind) {
  const auto [entry, is_new] = phases_.try_emplace(key_.assign(name), phases_.size());
  if (is_new) {
    check_limit(phases_.size(), kMaxSpanNames, "names of phases");
    check_limit(name.size(), kMaxLabel, "bytes in the name of a phase");
    summary.phases.push_back({std::string(name), kind});
  }
  return entry->second;
}

void Tally::count_name(std::string_view name) {
  check_limit(name_bytes_ += name.size(), kMaxNameBytes, "bytes of distinct names");
}

void Tally::cover(double start, double duration) {
  start_ = std::min(start_, start);
  end_ = std::max(end_, start + duration);
}

void Tally::add_span(size_t phase, double start, double duration) {
  cover(start, duration);
  summary.phases[phase].times.add(duration);
}

void Tally::add_operation(size_t tensor, const Parts& parts, double bytes) {
  summary.tensors[tensor].account.add(parts, bytes);
  summary.parts += parts;
  ++summary.operations;
}

void Tally::add_message(size_t phase, double bytes, double duration, double share) {
  if (bytes < 1) return;
  Messages& messages = messages_[{phase, std::ilogb(bytes)}];
  messages.count += share;
  messages.bytes += share * bytes;
  messages.time += share * duration;
}

Summary Tally::finish() && {
  if (start_ <= end_) {
    summary.start = start_;
    summary.duration = end_ - start_;
  }
  if (summary.steps.times().count() == 0 && step_finder.steps().times().count() > 0) {
    summary.steps = step_finder.steps();
    summary.step_tensor = summary.tensors[*step_finder.tensor()].name;
  }
  for (auto& [key, messages] : messages_) {
    if (messages.time < 1e-3) continue;  // Too short for the clock.
    messages.phase = summary.phases[key.first].name;
    summary.messages.push_back(std::move(messages));
  }
  put_in_order();
  name_straggler(summary);
  return std::move(summary);
}

void Tally::put_in_order() {
  std::erase_if(summary.phases, [](const Phase& each) { return each.times.count() == 0; });
  std::erase_if(summary.tensors, [](const Tensor& each) {
    return each.account.times.count() == 0 && each.account.parts.total() == 0;
  });
  sort_by(summary.tensors, [](const Tensor& each) { return -each.account.parts.total(); });
  sort_by(summary.phases, [](const Phase& each) { return -each.times.total(); });
  sort_by(summary.ranks, [](const Rank& each) { return each.number; });
  sort_by(summary.links, [](const Link& each) { return -(each.payload + each.protocol); });
  std::set<std::string_view> seen;
  for (const Rank& rank : summary.ranks) {
    if (!rank.host.empty() && seen.insert(rank.host).second) summary.hosts.push_back(rank.host);
  }
}

}  // namespace ringrun::report
