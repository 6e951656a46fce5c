#pragma once

#include <memory>

#include "report/input/event.hpp"
#include "report/statistics/tally.hpp"

namespace ringrun::report {

// Knows what one writer's events mean, and enters them into a Tally.
class Format {
 public:
  virtual ~Format() = default;

  virtual void add(const Event& event) = 0;
  virtual void finish() = 0;
};

// See docs/timeline.md.
std::unique_ptr<Format> ringrun_format(Tally& tally);
// See docs/report.md. It refuses the traces of other programs.
std::unique_ptr<Format> horovod_format(Tally& tally);

}  // namespace ringrun::report
