#pragma once

#include <string>
#include <string_view>

#include "report/summary.hpp"

namespace ringrun::report {

// One HTML page with the plots and tables. It has no script, and loads nothing.
std::string as_page(const Summary& summary, std::string_view title, size_t top);

}  // namespace ringrun::report
