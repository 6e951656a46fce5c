#pragma once

#include "cmd/report/options.hpp"
#include "report/estimate.hpp"

namespace ringrun::report {

// The job that the flags of --estimate describe. Contacts no host. Throws UsageError.
Workload workload_of(const Options& options);

}  // namespace ringrun::report
