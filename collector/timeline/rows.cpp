#include "collector/timeline/rows.hpp"

#include <algorithm>

#include "collector/timeline/event_text.hpp"

namespace ringrun::collector {
namespace {

constexpr size_t kMostNamedRows = 1000;
constexpr int64_t kMostDelay = 1'000'000 / Ticks::kNanoseconds;

}  // namespace

Rows::Spot Rows::place(const Subject& subject, int64_t start, int64_t end) {
  if (subject.name.empty()) return place_in_shared_row(start, end);
  auto& rows = named_[subject.set];
  if (const auto found = rows.find(subject.name); found != rows.end()) {
    Row& row = found->second;
    const int64_t delay = std::max<int64_t>(0, row.end - start);
    // More than a correction of the clock: long names that were cut to the same are in flight.
    if (delay > kMostDelay) return place_in_shared_row(start, end);
    row.end = end + delay;
    return {row.tid, delay};
  }
  if (named_count_ == kMostNamedRows) return place_in_shared_row(start, end);
  ++named_count_;
  rows.emplace(subject.name, Row{next_tid_, end});
  return {next_tid_++, 0, subject.name};
}

void Rows::forget() {
  named_count_ = 0;
  named_.clear();
  shared_by_end_.clear();
}

// Taking the row that was freed last needs the fewest.
Rows::Spot Rows::place_in_shared_row(int64_t start, int64_t end) {
  const auto first_busy = shared_by_end_.upper_bound(start);
  if (first_busy == shared_by_end_.begin()) {
    shared_by_end_.emplace(end, next_tid_);
    return {next_tid_++, 0, "operations"};
  }
  auto row = shared_by_end_.extract(std::prev(first_busy));
  row.key() = end;
  return {shared_by_end_.insert(std::move(row))->second, 0};
}

}  // namespace ringrun::collector
