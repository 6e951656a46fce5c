#include "report/output/table.hpp"

#include <algorithm>

#include "common/format.hpp"
#include "common/units.hpp"

namespace ringrun::report {

std::string as_text(const Table& table) {
  std::vector<size_t> widths(table.headings.size());
  const auto for_each_row = [&](const auto& visit) {
    visit(table.headings);
    for (const std::vector<std::string>& row : table.rows) visit(row);
  };
  for_each_row([&](const std::vector<std::string>& row) {
    for (size_t k = 0; k < row.size(); ++k) widths[k] = std::max(widths[k], row[k].size());
  });

  std::string text = table.title + "\n";
  for_each_row([&](const std::vector<std::string>& row) {
    for (size_t k = 0; k < row.size(); ++k) {
      text += table.is_name(k) ? formatted("  {:<{}}", row[k], widths[k])
                               : formatted("  {:>{}}", row[k], widths[k]);
    }
    text.erase(text.find_last_not_of(' ') + 1).push_back('\n');
  });
  if (table.omitted_rows > 0) {
    text += formatted("  and {} more; --top 0 shows all\n", readable_count(table.omitted_rows));
  }
  return text;
}

std::string readable_time(double microseconds) {
  return microseconds == 0 ? "0" : readable_nanoseconds(microseconds * 1000);
}

std::string readable_share(double part, double whole) {
  const double percent = whole > 0 ? 100 * part / whole : 0;
  return formatted("{:.{}f}%", percent, percent > 0 && percent < 9.95 ? 1 : 0);
}

}  // namespace ringrun::report
