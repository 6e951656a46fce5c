#pragma once

#include <cstdint>
#include <vector>

namespace ringrun::report {

// Sums up values that are not negative. Count, total and extremes are exact. Percentiles come from
// a histogram with 64 buckets to each power of two, and so are within 1/128 of the true value.
class Distribution {
 public:
  void add(double value);

  uint64_t count() const { return count_; }
  double total() const { return total_; }
  double largest() const { return largest_; }
  // The least value that `percent` of all do not exceed, or 0 if there are none.
  double percentile(unsigned percent) const;

 private:
  struct Bucket {
    uint64_t key : 17;
    uint64_t count : 47;
  };

  std::vector<Bucket> buckets_;  // Those in use, in order.
  uint64_t count_ = 0;
  double total_ = 0;
  double smallest_ = 0;
  double largest_ = 0;
};

}  // namespace ringrun::report
