#include "report/statistics/meetings.hpp"

#include "report/limits.hpp"

namespace ringrun::report {
namespace {

// A record that never comes must not hold up all later operations for good.
constexpr size_t kMostHeldBytes = size_t{64} << 20;
// With the nodes and headers around them.
constexpr size_t kMeetingBytes = 2 * sizeof(Meeting);
constexpr size_t kArrivalBytes = 2 * sizeof(double);

}  // namespace

void Meetings::declare(uint64_t set, size_t members) {
  communicators_[set].members = members;
  check_limit(communicators_.size(), kMaxNames, "process sets");
}

void Meetings::add(const Record& record) {
  const auto found = communicators_.find(record.set);
  if (found == communicators_.end()) {
    throw Error("no earlier process_set event lists the ranks of its set, {}", record.set);
  }
  Communicator& communicator = found->second;
  const auto [entry, is_new] = communicator.open.try_emplace(record.id);
  Meeting& meeting = entry->second;
  meeting.arrive(record.rank, record.start);
  meeting.end = std::min(meeting.end, record.end);
  meeting.tensor = record.tensor;
  held_bytes_ += kArrivalBytes + (is_new ? kMeetingBytes : 0);

  settle(communicator, SIZE_MAX);
  if (held_bytes_ <= kMostHeldBytes) return;
  for (auto& [set, each] : communicators_) settle(each, each.open.size() / 2);
}

uint64_t Meetings::finish() {
  for (auto& [set, each] : communicators_) {
    settle(each, 0);
    lateness_.close(each.burst);
  }
  return incomplete_;
}

void Meetings::settle(Communicator& communicator, size_t kept) {
  for (auto& open = communicator.open; !open.empty(); open.erase(open.begin())) {
    Meeting& oldest = open.begin()->second;
    if (oldest.arrivals.size() >= communicator.members) {
      lateness_.add(oldest, communicator.burst);
    } else if (open.size() > kept) {
      ++incomplete_;
    } else {
      return;
    }
    held_bytes_ -= kMeetingBytes + kArrivalBytes * oldest.arrivals.size();
  }
}

}  // namespace ringrun::report
