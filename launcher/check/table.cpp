#include "launcher/check/table.hpp"

#include <algorithm>
#include <map>

#include "common/format.hpp"
#include "common/phrases.hpp"

namespace ringrun::launcher {
namespace {

using Cells = std::vector<std::string>;

const Finding* find(const Row& row, const std::string& column) {
  const auto found = std::find_if(row.findings.begin(), row.findings.end(),
                                  [&](const Finding& each) { return each.column == column; });
  return found == row.findings.end() ? nullptr : &*found;
}

const std::string& kind_of(const Finding& finding) {
  return finding.kind.empty() ? finding.text : finding.kind;
}

// The heading, then one cell for each row.
Cells render_column(const std::vector<Row>& rows, const std::string& column) {
  std::map<std::string, size_t> counts;
  std::string usual;
  for (const Row& row : rows) {
    const Finding* finding = find(row, column);
    if (finding == nullptr || !finding->problem.empty()) continue;
    const size_t count = ++counts[kind_of(*finding)];
    if (count > counts[usual]) usual = kind_of(*finding);
  }
  Cells cells{column};
  for (const Row& row : rows) {
    const Finding* finding = find(row, column);
    if (finding == nullptr) {
      cells.emplace_back("-");
    } else if (!finding->problem.empty()) {
      cells.push_back(finding->text + " !");
    } else {
      cells.push_back(finding->text + (kind_of(*finding) == usual ? "" : " *"));
    }
  }
  return cells;
}

std::string list_problems(const std::vector<Row>& rows) {
  std::vector<std::string> in_order;
  std::map<std::string, std::vector<std::string>> hosts_with;
  for (const Row& row : rows) {
    for (const Finding& finding : row.findings) {
      if (finding.problem.empty()) continue;
      std::vector<std::string>& hosts = hosts_with[finding.problem];
      if (hosts.empty()) in_order.push_back(finding.problem);
      hosts.push_back(row.host);
    }
  }
  std::string text = in_order.empty() ? "No problem found.\n" : "";
  for (const std::string& problem : in_order) {
    text += formatted("! {}: {}\n", abridged(hosts_with[problem]), problem);
  }
  return text;
}

}  // namespace

std::string render_table(const std::vector<Row>& rows) {
  std::vector<Cells> columns{{"host"}};
  for (const Row& row : rows) columns[0].push_back(row.host);
  const auto fullest = std::max_element(rows.begin(), rows.end(), [](const Row& a, const Row& b) {
    return a.findings.size() < b.findings.size();
  });
  for (const Finding& finding : fullest->findings) {
    columns.push_back(render_column(rows, finding.column));
  }

  Cells lines(rows.size() + 1);
  bool some_differ = false;
  for (const Cells& column : columns) {
    size_t width = 0;
    for (const std::string& cell : column) width = std::max(width, cell.size());
    for (size_t line = 0; line < lines.size(); ++line) {
      lines[line] += formatted("{:{}}", column[line], &column == &columns.back() ? 1 : width + 2);
      some_differ = some_differ || column[line].ends_with(" *");
    }
  }
  return formatted("{}\n\n{}{}", joined(lines, "\n"),
                   some_differ ? "* differs from the other hosts\n" : "", list_problems(rows));
}

bool has_problem(const std::vector<Row>& rows) {
  return std::any_of(rows.begin(), rows.end(), [](const Row& row) {
    return std::any_of(row.findings.begin(), row.findings.end(),
                       [](const Finding& finding) { return !finding.problem.empty(); });
  });
}

}  // namespace ringrun::launcher
