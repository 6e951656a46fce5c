#include "report/output/wording.hpp"

#include <algorithm>
#include <cmath>

#include "common/format.hpp"
#include "common/phrases.hpp"
#include "common/units.hpp"
#include "report/printable.hpp"

namespace ringrun::report {
namespace {

using Cells = std::vector<std::string>;

constexpr std::array kShownParts{Kind::kWait, Kind::kQueue, Kind::kCopy, Kind::kTransfer};

Cells operator+(Cells left, const Cells& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

const Cells kTimeHeadings{"count", "total", "p50", "p90", "p99", "max"};
const Cells kPartHeadings{"wait", "queue", "copy", "transfer"};

Cells time_cells(const Distribution& times, double total) {
  return {readable_count(times.count()),       readable_time(total),
          readable_time(times.percentile(50)), readable_time(times.percentile(90)),
          readable_time(times.percentile(99)), readable_time(times.largest())};
}

Cells account_cells(const Account& account) {
  Cells cells = time_cells(account.times, account.parts.total());
  for (const Kind kind : kShownParts) {
    cells.push_back(readable_share(account.parts[kind], account.parts.total()));
  }
  return cells;
}

template <class Row, class ToCells>
void fill(Table& table, const std::vector<Row>& rows, size_t top, ToCells to_cells) {
  const size_t shown = std::min(top, rows.size());
  for (size_t index = 0; index < shown; ++index) table.rows.push_back(to_cells(rows[index]));
  table.omitted_rows = rows.size() - shown;
}

Table by_phase(const Summary& summary) {
  Table table{"By phase", kTimeHeadings + Cells{"kind", "span"}, 2};
  fill(table, summary.phases, SIZE_MAX, [](const Phase& phase) {
    return time_cells(phase.times, phase.times.total()) +
           Cells{std::string(kKindNames[static_cast<size_t>(phase.kind)]), printable(phase.name)};
  });
  return table;
}

Table by_tensor(const Summary& summary, size_t top) {
  Table table{"By tensor", kTimeHeadings + kPartHeadings + Cells{"size", "operation", "tensor"}, 2};
  fill(table, summary.tensors, top, [](const Tensor& tensor) {
    const auto count = static_cast<double>(std::max<uint64_t>(1, tensor.account.times.count()));
    return account_cells(tensor.account) +
           Cells{tensor.account.bytes == 0 ? "-" : readable_bytes(tensor.account.bytes / count),
                 printable(tensor.collective),
                 tensor.name.empty() ? "(unnamed)" : printable(tensor.name)};
  });
  return table;
}

// If not all ranks fit, the costliest come first.
Table by_rank(const Summary& summary, size_t top) {
  std::vector<const Rank*> ranks;
  ranks.reserve(summary.ranks.size());
  for (const Rank& rank : summary.ranks) ranks.push_back(&rank);
  if (ranks.size() > top) {
    std::stable_sort(ranks.begin(), ranks.end(),
                     [](const Rank* left, const Rank* right) { return left->cost > right->cost; });
  }
  const auto lateness = [](const Rank* rank) {
    return Cells{readable_count(rank->times_last), readable_time(rank->cost),
                 std::to_string(rank->number)};
  };
  const Cells lateness_headings{"last", "cost", "rank"};

  if (summary.writer == Writer::kHorovod) {
    Table table{"Waiting in negotiations, by rank", kTimeHeadings + lateness_headings, 0};
    fill(table, ranks, top, [&](const Rank* rank) {
      return time_cells(rank->account.times, rank->account.parts.total()) + lateness(rank);
    });
    return table;
  }
  const bool on_gpus =
      std::any_of(ranks.begin(), ranks.end(), [](const Rank* rank) { return rank->gpu_time > 0; });
  const auto if_on_gpus = [&](const std::string& cell) { return Cells(on_gpus ? 1 : 0, cell); };
  Table table{"By rank", kTimeHeadings + kPartHeadings + if_on_gpus("gpu") + lateness_headings +
                             Cells{"host"}};
  fill(table, ranks, top, [&](const Rank* rank) {
    return account_cells(rank->account) + if_on_gpus(readable_time(rank->gpu_time)) +
           lateness(rank) + Cells{printable(rank->host)};
  });
  return table;
}

Table by_size(const Summary& summary) {
  Table table{"By message size", {"count", "mean size", "mean time", "bandwidth", "span"}};
  fill(table, summary.messages, SIZE_MAX, [](const Messages& each) {
    return Cells{readable_count(std::llround(each.count)), readable_bytes(each.mean_size()),
                 readable_time(each.time / each.count),
                 readable_bytes(each.bytes_per_second()) + "/s", printable(each.phase)};
  });
  return table;
}

Table by_link(const Summary& summary, size_t top) {
  Table table{"Traffic", {"payload", "protocol", "via", "from", "to"}, 3};
  fill(table, summary.links, top, [](const Link& link) {
    return Cells{readable_bytes(link.payload), readable_bytes(link.protocol),
                 printable(link.via) + (link.computed() ? " (computed)" : ""), printable(link.from),
                 printable(link.to)};
  });
  return table;
}

std::string straggler_finding(const Summary& summary) {
  if (summary.meetings == 0) return "No straggler: no operation shows when its ranks arrived.";
  if (!summary.straggler) return "No straggler: the ranks arrived together.";
  const Rank& rank = summary.ranks[summary.straggler->index];
  const std::string who =
      formatted("rank {}{}{}", rank.number, rank.host.empty() ? "" : " on ", printable(rank.host));
  const auto loss = [&](double cost) {
    return formatted("{}, {} of the timeline", readable_time(cost),
                     readable_share(cost, summary.duration));
  };
  if (!summary.knows_most_arrivals()) {
    return formatted("Only {} of {} show when their ranks arrived. In those, {} cost the most: {}.",
                     readable_count(summary.meetings),
                     counted(summary.meetings + summary.unknown_meetings, "operation"), who,
                     readable_time(rank.cost));
  }
  if (summary.straggler->stands_out) {
    return formatted("Straggler: {} cost the others {}. It came last to {} of {}.", who,
                     loss(rank.cost), readable_count(rank.times_last),
                     counted(summary.meetings, "operation"));
  }
  if (summary.slow_host) {
    return formatted("Straggler: the ranks on {} cost the others {}.",
                     printable(summary.slow_host->name), loss(summary.slow_host->cost));
  }
  return formatted("No rank stands out. Late arrivals cost {}; the most, {}, was due to {}.",
                   loss(summary.cost), readable_time(rank.cost), who);
}

std::string steps_finding(const Summary& summary) {
  const Distribution& times = summary.steps.times();
  const std::string source =
      summary.step_tensor.empty()
          ? ""
          : formatted(", from one '{}' to the next", printable(summary.step_tensor));
  return formatted("Steps{}: p50 {}, p90 {}, p99 {}, max {}.", source,
                   readable_time(times.percentile(50)), readable_time(times.percentile(90)),
                   readable_time(times.percentile(99)), readable_time(times.largest()));
}

std::string parts_finding(const Parts& parts) {
  Cells shares;
  for (size_t k = 0; k < parts.times.size(); ++k) {
    if (parts.times[k] == 0) continue;
    shares.push_back(
        formatted("{} {}", kKindNames[k], readable_share(parts.times[k], parts.total())));
  }
  return formatted("Time in operations: {}.", joined(shares, ", "));
}

}  // namespace

std::string overview(const Summary& summary) {
  const std::string extent = formatted("{}, {}", readable_time(summary.duration),
                                       counted(summary.operations, "operation"));
  if (summary.writer == Writer::kHorovod) return "A Horovod timeline, as rank 0 saw it: " + extent;
  const uint64_t ranks = summary.ranks.empty() ? 0 : summary.ranks.back().number + 1;
  return formatted("A ringrun timeline of {} on {}: {} in all", counted(ranks, "rank"),
                   counted(summary.hosts.size(), "host"), extent);
}

std::vector<std::string> findings(const Summary& summary) {
  Cells sentences{straggler_finding(summary)};
  if (summary.steps.times().count() > 0) sentences.push_back(steps_finding(summary));
  if (summary.parts.total() > 0) sentences.push_back(parts_finding(summary.parts));
  return sentences;
}

std::vector<Table> tables(const Summary& summary, size_t top) {
  std::vector<Table> all;
  all.push_back(by_phase(summary));
  all.push_back(by_tensor(summary, top));
  all.push_back(by_rank(summary, top));
  all.push_back(by_size(summary));
  all.push_back(by_link(summary, top));
  std::erase_if(all, [](const Table& table) { return table.rows.empty(); });
  return all;
}

std::string as_text(const Summary& summary, size_t top) {
  std::string text = overview(summary) + "\n\n";
  for (const std::string& finding : findings(summary)) text += finding + "\n";
  for (const std::string& note : summary.notes) text += "Note: " + note + "\n";
  for (const Table& table : tables(summary, top)) text += "\n" + as_text(table);
  return text;
}

}  // namespace ringrun::report
