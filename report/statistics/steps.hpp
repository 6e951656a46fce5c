#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "report/statistics/distribution.hpp"

namespace ringrun::report {

// The times of a job's steps, and their course in a bounded number of points.
class Steps {
 public:
  // The steps that started in one stretch of the timeline.
  struct Point {
    double count = 0;
    double sum_of_starts = 0;
    double total = 0;
    double shortest = 0;
    double longest = 0;

    double start() const { return sum_of_starts / count; }
    double mean() const { return total / count; }
    void merge(const Point& other);
  };

  void add(double start, double duration);

  const Distribution& times() const { return times_; }
  const std::map<int64_t, Point>& course() const { return course_; }

 private:
  Distribution times_;
  std::map<int64_t, Point> course_;  // By start / stretch_.
  double stretch_ = 1;
};

// Finds the steps of a job that marks none, as the times from one submission of a tensor to the
// next on one rank. It takes the first tensor that recurs, until another is over twice as frequent.
class StepFinder {
 public:
  void observe(size_t tensor, double time);

  std::optional<size_t> tensor() const { return chosen_; }
  const Steps& steps() const { return steps_; }

 private:
  struct Sightings {
    uint64_t count = 0;
    double latest = 0;
  };

  std::vector<Sightings> sightings_;
  std::optional<size_t> chosen_;
  Steps steps_;
};

}  // namespace ringrun::report
