#include "report/output/plots.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <span>

#include "common/format.hpp"
#include "common/units.hpp"
#include "report/output/svg.hpp"
#include "report/output/table.hpp"
#include "report/printable.hpp"

namespace ringrun::report {
namespace {

using Anchor = Drawing::Anchor;
using Points = std::vector<Drawing::Point>;

constexpr Drawing::Box kFrame{70, 10, 460, 250};
constexpr size_t kMostDots = 100;
constexpr size_t kMostBars = 128;
constexpr size_t kMostSeries = 6;  // The page has as many colours.
constexpr size_t kMostCells = 32;

size_t group_size(size_t count, size_t most_groups) { return (count - 1) / most_groups + 1; }

// A tick is a round number, and needs no zeros after its point.
std::string tick_label(std::string text) {
  const size_t unit = text.find(' ');
  if (text.find('.') == std::string::npos) return text;
  size_t end = text.find_last_not_of('0', unit - 1);
  if (text[end] != '.') ++end;
  return text.erase(end, unit - end);
}

Scale time_scale(double low, double high) {
  return Scale::linear(low, high, [](double time) { return tick_label(readable_time(time)); });
}

Plot step_times(const Summary& summary) {
  Plot plot{"Step times"};
  const auto& course = summary.steps.course();
  if (course.empty()) {
    plot.caption = "The timeline marks no steps, and no named tensor recurs in it.";
    return plot;
  }
  const auto start_of = [&](const Steps::Point& point) {
    return std::max(0.0, point.start() - summary.start);
  };
  Drawing drawing;
  const Chart chart(drawing, kFrame, time_scale(0, start_of(course.rbegin()->second)),
                    time_scale(0, summary.steps.times().largest()), "time since the start");
  Points means;
  Points band;
  for (const auto& [key, point] : course) {
    means.push_back(chart.at(start_of(point), point.mean()));
    band.insert(band.begin(), chart.at(start_of(point), point.shortest));
    band.push_back(chart.at(start_of(point), point.longest));
  }
  drawing.area(band, "c0");
  drawing.line(means, "c0");
  for (const auto& [key, point] : course) {
    if (course.size() > kMostDots) break;
    drawing.dot(chart.at(start_of(point), point.mean()), "c0", readable_time(point.mean()));
  }
  plot.caption = "The mean, in a band from the shortest to the longest.";
  plot.svg = drawing.finish(plot.title);
  return plot;
}

struct Bar {
  size_t first;
  size_t count;
  std::string ranks;
  double wait = 0;
  double cost = 0;
};

std::vector<Bar> bars_of(std::span<const Rank> ranks) {
  std::vector<Bar> bars;
  const size_t size = group_size(ranks.size(), kMostBars);
  for (size_t first = 0; first < ranks.size(); first += size) {
    const auto group = ranks.subspan(first, std::min(size, ranks.size() - first));
    Bar bar{first, group.size(),
            size == 1 ? formatted("rank {}", group.front().number)
                      : formatted("ranks {} to {}", group.front().number, group.back().number)};
    for (const Rank& rank : group) {
      bar.wait += rank.account.parts[Kind::kWait] / static_cast<double>(group.size());
      bar.cost += rank.cost;
    }
    bars.push_back(std::move(bar));
  }
  return bars;
}

Plot waiting(const Summary& summary) {
  Plot plot{"Waiting by rank"};
  if (summary.ranks.empty()) {
    plot.caption = "The timeline names no ranks.";
    return plot;
  }
  const std::vector<Bar> bars = bars_of(summary.ranks);
  const Scale ranks = Scale::slots(summary.ranks.size(), [&](double tick) {
    return std::to_string(summary.ranks[static_cast<size_t>(tick)].number);
  });
  Drawing drawing;
  const auto draw = [&](double Bar::* value, double top, const char* style, const char* x_title) {
    double most = 0;
    for (const Bar& bar : bars) most = std::max(most, bar.*value);
    const Chart chart(drawing, {kFrame.left, top, kFrame.width, 112}, ranks, time_scale(0, most),
                      x_title);
    for (const Bar& bar : bars) {
      const auto first = static_cast<double>(bar.first);
      const auto width = static_cast<double>(bar.count);
      const Drawing::Point corner = chart.at(first + 0.12 * width, bar.*value);
      const Drawing::Point foot = chart.at(first + 0.88 * width, 0);
      drawing.box({corner.x, corner.y, foot.x - corner.x, foot.y - corner.y}, style,
                  formatted("{}: {}", bar.ranks, readable_time(bar.*value)));
    }
  };
  draw(&Bar::wait, kFrame.top, "c0", "");
  draw(&Bar::cost, 148, "c1", "rank");
  plot.caption =
      "Above: how long a rank's operations waited for other ranks, added up. "
      "Below: the time that its own lateness cost the others.";
  if (bars.front().count > 1) {
    plot.caption += formatted(" A bar is the mean, and the sum, of {} ranks.", bars.front().count);
  }
  plot.svg = drawing.finish(plot.title);
  return plot;
}

// The phases that took the most time, each with its sizes in order.
std::vector<std::vector<const Messages*>> busiest_series(const Summary& summary) {
  std::vector<std::vector<const Messages*>> series;
  for (const Phase& phase : summary.phases) {
    std::vector<const Messages*> sizes;
    for (const Messages& each : summary.messages) {
      if (each.phase == phase.name) sizes.push_back(&each);
    }
    if (!sizes.empty()) series.push_back(std::move(sizes));
    if (series.size() == kMostSeries) break;
  }
  return series;
}

Plot bandwidth(const Summary& summary) {
  Plot plot{"Bandwidth by message size"};
  if (summary.messages.empty()) {
    plot.caption = "The timeline has no transfers of known size.";
    return plot;
  }
  const auto scale_of = [&](double (Messages::*value)() const, std::string_view suffix) {
    const auto [low, high] = std::minmax_element(summary.messages.begin(), summary.messages.end(),
                                                 [&](const Messages& left, const Messages& right) {
                                                   return (left.*value)() < (right.*value)();
                                                 });
    return Scale::logarithmic(((*low).*value)(), ((*high).*value)(), [suffix](double bytes) {
      return tick_label(readable_bytes(bytes)).append(suffix);
    });
  };
  Drawing drawing;
  const Chart chart(drawing, kFrame, scale_of(&Messages::mean_size, ""),
                    scale_of(&Messages::bytes_per_second, "/s"), "message size");
  const auto series = busiest_series(summary);
  for (size_t index = 0; index < series.size(); ++index) {
    const std::string style = formatted("c{}", index);
    const std::string name = printable(series[index].front()->phase, 32);
    Points points;
    for (const Messages* each : series[index]) {
      points.push_back(chart.at(each->mean_size(), each->bytes_per_second()));
      drawing.dot(points.back(), style,
                  formatted("{} of {}: {}/s", name, readable_bytes(each->mean_size()),
                            readable_bytes(each->bytes_per_second())));
    }
    drawing.line(points, style);
    const double level = kFrame.top + 12 + 16 * static_cast<double>(index);
    drawing.line({{kFrame.left + 8, level}, {kFrame.left + 22, level}}, style);
    drawing.text({kFrame.left + 26, level}, name, Anchor::kStart);
  }
  plot.caption = "A rank's input to a message, over the time of its transfer.";
  plot.svg = drawing.finish(plot.title);
  return plot;
}

// Neighbouring hosts, `size` to a group.
struct HostGroups {
  explicit HostGroups(const std::vector<std::string>& hosts)
      : size(group_size(hosts.size(), kMostCells)) {
    for (size_t k = 0; k < hosts.size(); ++k) {
      of_host[hosts[k]] = k / size;
      if (k % size != 0) continue;
      const char* const more = size > 1 ? "+" : "";
      names.push_back(printable(hosts[k], 40) + more);
      labels.push_back(printable(hosts[k], 14) + more);
    }
  }

  size_t size;
  std::map<std::string_view, size_t> of_host;
  std::vector<std::string> names;
  std::vector<std::string> labels;  // Short enough for an axis.
};

void draw_matrix(Drawing& drawing, const HostGroups& groups,
                 const std::map<std::pair<size_t, size_t>, double>& cells, double most) {
  constexpr Drawing::Box kMatrix{130, 4, 400, 226};
  const size_t count = groups.names.size();
  const double width = kMatrix.width / static_cast<double>(count);
  const double height = kMatrix.height / static_cast<double>(count);
  const auto centre = [&](size_t from, size_t to) {
    return Drawing::Point{kMatrix.left + width * (static_cast<double>(to) + 0.5),
                          kMatrix.top + height * (static_cast<double>(from) + 0.5)};
  };

  drawing.box(kMatrix, "ground", "");
  for (const auto& [pair, bytes] : cells) {
    const auto [x, y] = centre(pair.first, pair.second);
    drawing.box({x - width / 2, y - height / 2, width, height}, "c0",
                formatted("{} to {}: {}", groups.names[pair.first], groups.names[pair.second],
                          readable_bytes(bytes)),
                0.08 + 0.52 * bytes / most);
    if (count <= 6) drawing.text({x, y}, readable_bytes(bytes), Anchor::kMiddle);
  }
  for (size_t k = 0; k < count; k += group_size(count, 16)) {
    drawing.text({kMatrix.left - 6, centre(k, k).y}, groups.labels[k], Anchor::kEnd);
    drawing.text({centre(k, k).x, kMatrix.top + kMatrix.height + 10}, groups.labels[k],
                 Anchor::kEnd, -35);
  }
}

Plot traffic(const Summary& summary) {
  Plot plot{"Traffic between hosts", "The timeline records no traffic between hosts."};
  if (summary.hosts.size() < 2) return plot;
  const HostGroups groups(summary.hosts);
  std::map<std::pair<size_t, size_t>, double> cells;
  double total = 0;
  double most = 0;
  double computed = 0;
  for (const Link& link : summary.links) {
    const auto from = groups.of_host.find(link.from);
    const auto to = groups.of_host.find(link.to);
    const double bytes = link.payload + link.protocol;
    if (from == to || from == groups.of_host.end() || to == groups.of_host.end()) continue;
    most = std::max(most, cells[{from->second, to->second}] += bytes);
    total += bytes;
    if (link.computed()) computed += bytes;
  }
  if (total == 0) return plot;

  Drawing drawing;
  draw_matrix(drawing, groups, cells, most);
  plot.caption =
      formatted("From the host at the left to the host below: {} in all, and up to {} a cell.",
                readable_bytes(total), readable_bytes(most));
  if (computed > 0) {
    plot.caption += formatted(" NCCL's {} are computed, not counted.", readable_bytes(computed));
  }
  if (groups.size > 1) plot.caption += formatted(" A name stands for {} hosts.", groups.size);
  plot.svg = drawing.finish(plot.title);
  return plot;
}

}  // namespace

std::vector<Plot> plots(const Summary& summary) {
  return {step_times(summary), waiting(summary), bandwidth(summary), traffic(summary)};
}

}  // namespace ringrun::report
