#pragma once

#include <string>

#include "report/estimate.hpp"
#include "report/summary.hpp"

// One line of ASCII each, as docs/report.md and docs/traffic.md describe.
namespace ringrun::report {

std::string as_json(const Summary& summary);
std::string as_json(const Estimate& estimate);

}  // namespace ringrun::report
