// ringrun-report: sums up a timeline, or predicts a job's traffic.
#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "cmd/report/options.hpp"
#include "cmd/report/workload.hpp"
#include "common/error.hpp"
#include "common/exit_status.hpp"
#include "common/fd.hpp"
#include "report/output/json.hpp"
#include "report/output/page.hpp"
#include "report/output/wording.hpp"

namespace ringrun::report {
namespace {

void print(std::string_view text) {
  if (!write_all(STDOUT_FILENO, text)) throw Error("cannot write the report: {}", errno_text());
}

void write_page(const std::string& path, std::string_view page) {
  const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!file || !write_all(file.get(), page)) {
    throw Error("cannot write {}: {}", in_quotes(path), errno_text());
  }
}

void report_on_trace(const Options& options) {
  std::error_code absent;
  if (std::filesystem::equivalent(options.trace, options.page, absent)) {
    throw UsageError("--html would overwrite the timeline; name another file");
  }
  const Summary summary = summarize(options.trace);
  // First, because a reader such as `head` may end this process.
  if (!options.page.empty()) {
    const std::string title =
        options.trace == "-" ? "Timeline" : std::filesystem::path(options.trace).filename();
    write_page(options.page, as_page(summary, title, options.top));
  }
  print(options.json ? as_json(summary) : as_text(summary, options.top));
}

int run(const Options& options) try {
  if (options.estimate) {
    const Estimate result = estimate(workload_of(options));
    print(options.json ? as_json(result) : as_text(result));
  } else {
    report_on_trace(options);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "ringrun-report: %s\n", error.what());
  return dynamic_cast<const UsageError*>(&error) != nullptr ? kUsageStatus : 1;
}

}  // namespace
}  // namespace ringrun::report

int main(int argc, char** argv) {
  const auto parsed = ringrun::report::parse_options(argc, argv);
  if (const int* status = std::get_if<int>(&parsed)) return *status;
  return ringrun::report::run(std::get<ringrun::report::Options>(parsed));
}
