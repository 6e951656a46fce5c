#include "report/statistics/steps.hpp"

#include <algorithm>
#include <cmath>

namespace ringrun::report {
namespace {

constexpr size_t kMostPoints = 400;

}  // namespace

void Steps::Point::merge(const Point& other) {
  shortest = count == 0 ? other.shortest : std::min(shortest, other.shortest);
  longest = std::max(longest, other.longest);
  count += other.count;
  sum_of_starts += other.sum_of_starts;
  total += other.total;
}

void Steps::add(double start, double duration) {
  times_.add(duration);
  course_[std::llround(std::floor(start / stretch_))].merge(
      {1, start, duration, duration, duration});
  while (course_.size() > kMostPoints) {
    std::map<int64_t, Point> coarser;
    for (const auto& [key, point] : course_) coarser[key >> 1].merge(point);
    course_ = std::move(coarser);
    stretch_ *= 2;
  }
}

void StepFinder::observe(size_t tensor, double time) {
  if (tensor >= sightings_.size()) sightings_.resize(tensor + 1);
  Sightings& seen = sightings_[tensor];
  ++seen.count;
  if (seen.count > 1 && (!chosen_ || seen.count > 2 * sightings_[*chosen_].count)) {
    chosen_ = tensor;
    steps_ = {};
  }
  if (chosen_ == tensor && time >= seen.latest) steps_.add(seen.latest, time - seen.latest);
  seen.latest = time;
}

}  // namespace ringrun::report
