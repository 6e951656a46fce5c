#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ringrun::report {

// Printable cells, for a terminal or a page. Figures come first and names last, so that a name of
// any width moves no figure.
struct Table {
  std::string title;
  std::vector<std::string> headings;
  size_t name_columns = 1;
  std::vector<std::vector<std::string>> rows;
  size_t omitted_rows = 0;

  bool is_name(size_t column) const { return column + name_columns >= headings.size(); }
};

std::string as_text(const Table& table);

std::string readable_time(double microseconds);
std::string readable_share(double part, double whole);

}  // namespace ringrun::report
