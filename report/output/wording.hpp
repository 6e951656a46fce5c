#pragma once

#include <string>
#include <vector>

#include "report/output/table.hpp"
#include "report/summary.hpp"

// What the terminal and the page both say. All of it is printable.
namespace ringrun::report {

// Whose timeline it is, and how large.
std::string overview(const Summary& summary);

// The straggler first, then the steps and where the time went.
std::vector<std::string> findings(const Summary& summary);

// By phase, tensor, rank, message size and link. Those of tensors, ranks and links have at most
// `top` rows, and a table without rows is left out.
std::vector<Table> tables(const Summary& summary, size_t top);

std::string as_text(const Summary& summary, size_t top);

}  // namespace ringrun::report
