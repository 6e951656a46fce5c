#include "report/output/page.hpp"

#include "common/format.hpp"
#include "common/units.hpp"
#include "report/output/plots.hpp"
#include "report/output/svg.hpp"
#include "report/output/wording.hpp"
#include "report/printable.hpp"

namespace ringrun::report {
namespace {

constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
:root { color-scheme: light dark; --page: #fff; --card: #f6f7f9; --ink: #1c2128; --dim: #57606a;
  --rule: #d5dae0; --c0: #0b6bcb; --c1: #d1490b; --c2: #14835b; --c3: #9c4bc4; --c4: #8a6d00;
  --c5: #5b6470 }
@media (prefers-color-scheme: dark) {
  :root { --page: #14171c; --card: #1d2229; --ink: #e4e8ee; --dim: #9ea8b5; --rule: #39414c;
    --c0: #5aa7f5; --c1: #ff8f5a; --c2: #4fcf9f; --c3: #d29bf0; --c4: #e3c54b; --c5: #aab4c0 }
}
body { max-width: 76rem; margin: 0 auto; padding: 1.5rem; background: var(--page);
  color: var(--ink); font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { margin: 0; font-size: 1.4rem }
h2 { margin: 0 0 .5rem; font-size: 1rem }
p { margin: .25rem 0 }
.dim, figcaption, th { color: var(--dim) }
.findings { margin: 1rem 0; padding-left: 1rem; border-left: 4px solid var(--c1) }
.findings p:first-child { font-weight: 600 }
.plots { display: grid; column-gap: 1rem;
  grid-template-columns: repeat(auto-fit, minmax(min(26rem, 100%), 1fr)) }
figure, section { margin: 0 0 1rem; padding: 1rem; border-radius: 8px; background: var(--card) }
figcaption { font-size: .85rem }
section { overflow-x: auto }
table { border-collapse: collapse; font-size: .85rem; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .6rem; text-align: right; white-space: nowrap }
td { border-top: 1px solid var(--rule) }
.name { text-align: left; white-space: pre }
svg { display: block; width: 100% }
text { fill: var(--ink); font-size: 11px; dominant-baseline: central; pointer-events: none }
rect, circle, polygon { fill: currentColor }
polygon { opacity: .25 }
polyline { fill: none; stroke: currentColor; stroke-width: 1.6; stroke-linejoin: round }
.grid { color: var(--rule); stroke-width: 1 }
.ground { color: var(--page); stroke: var(--rule) }
.c0 { color: var(--c0) } .c1 { color: var(--c1) } .c2 { color: var(--c2) }
.c3 { color: var(--c3) } .c4 { color: var(--c4) } .c5 { color: var(--c5) }
</style>
)";

std::string element(std::string_view tag, std::string_view text, std::string_view style = "") {
  return formatted("<{0}{1}>{2}</{0}>", tag,
                   style.empty() ? "" : formatted(R"( class="{}")", style), html_escaped(text));
}

std::string as_html(const Table& table) {
  const auto row_of = [&](const std::vector<std::string>& cells, std::string_view tag) {
    std::string row = "<tr>";
    for (size_t k = 0; k < cells.size(); ++k) {
      row += element(tag, cells[k], table.is_name(k) ? "name" : "");
    }
    return row + "</tr>\n";
  };
  std::string html = "<section>" + element("h2", table.title) + "<table>\n";
  html += row_of(table.headings, "th");
  for (const std::vector<std::string>& row : table.rows) html += row_of(row, "td");
  html += "</table>";
  if (table.omitted_rows > 0) {
    html += element("p", formatted("and {} more", readable_count(table.omitted_rows)), "dim");
  }
  return html + "</section>\n";
}

}  // namespace

std::string as_page(const Summary& summary, std::string_view title, size_t top) {
  std::string html(kHead);
  html += element("title", printable(title)) + "\n" + element("h1", printable(title));
  html += element("p", overview(summary), "dim") + "\n<div class=\"findings\">";
  for (const std::string& finding : findings(summary)) html += element("p", finding);
  for (const std::string& note : summary.notes) html += element("p", note, "dim");
  html += "</div>\n<div class=\"plots\">\n";
  for (const Plot& plot : plots(summary)) {
    html += formatted("<figure>{}{}{}</figure>\n", element("h2", plot.title), plot.svg,
                      element("figcaption", plot.caption));
  }
  html += "</div>\n";
  for (const Table& table : tables(summary, top)) html += as_html(table);
  return html + "</html>\n";
}

}  // namespace ringrun::report
