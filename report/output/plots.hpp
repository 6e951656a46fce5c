#pragma once

#include <string>
#include <vector>

#include "report/summary.hpp"

namespace ringrun::report {

struct Plot {
  std::string title;
  std::string caption;  // How to read it, or why there is nothing to show.
  std::string svg;
};

// Step times, waiting by rank, bandwidth by message size, and traffic between hosts. Their size
// does not grow with the job's: neighbouring steps, ranks and hosts are drawn together.
std::vector<Plot> plots(const Summary& summary);

}  // namespace ringrun::report
