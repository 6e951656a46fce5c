#include "cmd/bench/report.hpp"

#include "common/format.hpp"
#include "common/phrases.hpp"
#include "runtime/reduce/types.hpp"

namespace ringrun::bench {

std::string Report::table_head() const {
  const auto line = [](std::string_view start, std::string_view half) {
    return formatted("{}{}{}\n", start, half, half);
  };
  return formatted("# {} on {}, {}{}\n", collective_name(), counted(ranks_, "rank"),
                   counted(hosts_, "host"),
                   options_.on_gpu   ? ", GPU memory"
                   : options_.shared ? ", shared buffers"
                                     : "") +
         formatted("#{:45}{:^34}{:>22}\n", "", "out-of-place", "in-place") +
         line("#       size       count      type redop  root",
              "       time   algbw   busbw #wrong") +
         line("#        (B)  (elements)                      ",
              "       (us)  (GB/s)  (GB/s)       ");
}

std::string Report::table_row(const Row& row) const {
  const auto half = [&](const std::optional<Measurement>& measurement) {
    if (!measurement) return formatted("{0:>11}{0:>8}{0:>8}{0:>7}", "-");
    const Bandwidth rate = bandwidth(row, *measurement);
    return formatted(" {:10.2f} {:7.2f} {:7.2f} {:6}", measurement->microseconds, rate.algorithm,
                     rate.bus, measurement->wrong);
  };
  const bool sums = options_.collective == Collective::kAllreduce ||
                    options_.collective == Collective::kReducescatter;
  return formatted("{:12} {:11} {:>9} {:>5} {:5}{}{}\n", bytes(row), row.count,
                   runtime::kTypes[options_.dtype].name, sums ? "sum" : "none",
                   options_.collective == Collective::kBroadcast ? 0 : -1, half(row.out_of_place),
                   half(row.in_place));
}

// Every string in it is one of the program's own names, so none needs escaping.
std::string Report::json(const std::vector<Row>& rows) const {
  std::vector<std::string> results;
  for (const Row& row : rows) {
    const auto half = [&](const std::optional<Measurement>& measurement) {
      if (!measurement) return std::string("null");
      const Bandwidth rate = bandwidth(row, *measurement);
      return formatted(R"({{"time_us": {:.4f}, "algbw": {:.4f}, "busbw": {:.4f}, "wrong": {}}})",
                       measurement->microseconds, rate.algorithm, rate.bus, measurement->wrong);
    };
    results.push_back(
        formatted(R"({{"bytes": {}, "count": {}, "out_of_place": {}, "in_place": {}}})", bytes(row),
                  row.count, half(row.out_of_place), half(row.in_place)));
  }
  return formatted(
      R"({{"version": 1, "collective": "{}", "dtype": "{}", "device": "{}", "shared": {}, "ranks": {}, "hosts": {}, "results": [{}]}})"
      "\n",
      collective_name(), runtime::kTypes[options_.dtype].name, options_.on_gpu ? "cuda" : "cpu",
      options_.shared, ranks_, hosts_, joined(results, ", "));
}

std::string_view Report::collective_name() const {
  return kCollectiveNames[static_cast<size_t>(options_.collective)];
}

size_t Report::bytes(const Row& row) const { return row.count * runtime::size_of(options_.dtype); }

Report::Bandwidth Report::bandwidth(const Row& row, const Measurement& measurement) const {
  const double algorithm = static_cast<double>(bytes(row)) / measurement.microseconds / 1e3;
  if (options_.collective == Collective::kBroadcast) return {algorithm, algorithm};
  const int passes = has_parts(options_.collective) ? 1 : 2;
  return {algorithm, algorithm * passes * (ranks_ - 1) / ranks_};
}

}  // namespace ringrun::bench
