#include "runtime/trace/meter.hpp"

#include "common/least_traffic.hpp"

namespace ringrun::trace {

using runtime::Collective;

Ledger::Counter& Ledger::counter(uint32_t rank, Via via) {
  const std::scoped_lock lock(mutex_);
  return counters_.try_emplace({rank, via}, *this).first->second;
}

void Ledger::count_call(const runtime::Signature& call, runtime::Counts sent) {
  if (is_overhead_ || call.memory != runtime::Memory::kHost) return;
  const size_t width = runtime::size_of(static_cast<ringrun_dtype>(call.dtype));
  if (call.collective != Collective::kAlltoall) {
    const bool reduces_and_spreads =
        call.collective == Collective::kAllreduce || call.collective == Collective::kAdasum;
    const auto least = reduces_and_spreads ? least_allreduce_bytes : least_one_way_bytes;
    // Each further party adds as much as the second, so a member accounts for that.
    return passed_round_.add(least(call.count * width, 2));
  }
  for (uint32_t member = 0; member < sent.size(); ++member) {
    if (member == group_.all.me) continue;
    const bool is_here = group_.host_of_member[member] == group_.leaders.me;
    (is_here ? sent_within_host_ : sent_to_other_hosts_).add(sent[member] * width);
  }
}

void Ledger::add_to(Totals& totals) const {
  const std::scoped_lock lock(mutex_);
  for (const auto& [route, counter] : counters_) {
    const auto& [rank, via] = route;
    collector::Sent& sent =
        totals.sent.try_emplace(route, collector::Sent{rank, via}).first->second;
    sent.payload += counter.payload_.value();
    sent.protocol += counter.protocol_.value();
  }
  // Every member but the first has one link to account for: to its host if it is a leader.
  if (group_.all.me != 0) {
    (group_.host.me == 0 ? totals.least_between_hosts : totals.least_within_hosts) +=
        passed_round_.value();
  }
  totals.least_between_hosts += sent_to_other_hosts_.value();
  totals.least_within_hosts += sent_within_host_.value();
}

HostCounters::HostCounters(Ledger& ledger, const runtime::Team& host) {
  for (uint32_t member = 0; member < host.size(); ++member) {
    if (member == host.me) continue;
    others_.emplace_back(member, &ledger.counter(host.ranks[member], Via::kSharedMemory));
  }
}

Ledger& Meter::open(const runtime::Group& group) {
  const std::scoped_lock lock(mutex_);
  return ledgers_.try_emplace(group.id, group).first->second;
}

Ledger& Meter::ledger(uint32_t group) {
  const std::scoped_lock lock(mutex_);
  return ledgers_.at(group);
}

void Meter::close(uint32_t group) {
  const std::scoped_lock lock(mutex_);
  if (const auto entry = ledgers_.extract(group)) entry.mapped().add_to(closed_);
}

collector::Traffic Meter::read() const {
  const std::scoped_lock lock(mutex_);
  Ledger::Totals totals = closed_;
  for (const auto& [group, ledger] : ledgers_) ledger.add_to(totals);
  collector::Traffic traffic{{}, totals.least_between_hosts, totals.least_within_hosts};
  for (const auto& [route, sent] : totals.sent) {
    if (sent.payload + sent.protocol > 0) traffic.sent.push_back(sent);
  }
  return traffic;
}

}  // namespace ringrun::trace
