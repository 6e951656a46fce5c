#include "report/statistics/distribution.hpp"

#include <algorithm>
#include <bit>

namespace ringrun::report {
namespace {

// A bucket's key is a double's exponent and the first six bits of its fraction.
constexpr unsigned kDroppedBits = 52 - 6;
// Far below any clock's tick. Counting less as zero bounds the number of buckets.
constexpr double kNegligible = 1e-4;

uint64_t key_of(double value) {
  return value < kNegligible ? 0 : std::bit_cast<uint64_t>(value) >> kDroppedBits;
}

double middle_of(uint64_t key) {
  return key == 0 ? 0 : std::bit_cast<double>((2 * key + 1) << (kDroppedBits - 1));
}

}  // namespace

void Distribution::add(double value) {
  smallest_ = count_ == 0 ? value : std::min(smallest_, value);
  largest_ = std::max(largest_, value);
  total_ += value;
  ++count_;

  const uint64_t key = key_of(value);
  auto bucket = std::partition_point(buckets_.begin(), buckets_.end(),
                                     [key](Bucket each) { return each.key < key; });
  if (bucket == buckets_.end() || bucket->key != key) bucket = buckets_.insert(bucket, {key, 0});
  ++bucket->count;
}

double Distribution::percentile(unsigned percent) const {
  uint64_t seen = 0;
  for (const Bucket bucket : buckets_) {
    seen += bucket.count;
    if (seen * 100 < count_ * percent) continue;
    return std::clamp(middle_of(bucket.key), smallest_, largest_);
  }
  return 0;
}

}  // namespace ringrun::report
