#include "launcher/job/outcome.hpp"

#include "common/format.hpp"
#include "common/phrases.hpp"

namespace ringrun::launcher {
namespace {

std::string advice_for(const Exited& exit) {
  if (exit.out_of_memory) {
    return formatted(": the kernel ran out of memory (this rank's peak: {} MiB)",
                     exit.peak_memory >> 20);
  }
  if (exit.termination.code == kNotFoundStatus && !exit.last_errors.empty() &&
      exit.last_errors.back().find("error while loading shared libraries") != std::string::npos) {
    return ": that host lacks a shared library. Install it there, or add it to LD_LIBRARY_PATH";
  }
  return {};
}

}  // namespace

bool Outcome::is_consequence(uint32_t rank) const {
  const std::optional<Exited>& exit = ranks[rank].exit;
  if (!exit && cause && cause->kind == Cause::Kind::kStart) return false;  // It never ran.
  return cause && cause->rank != rank && (!exit || exit->termination.shell_status() != 0);
}

std::string describe(const Exited& exit, const std::string& host) {
  return formatted("rank {} on {} {}{}", exit.rank, host, describe(exit.termination),
                   advice_for(exit));
}

std::string final_report(const Outcome& outcome) {
  if (!outcome.cause || outcome.cause->message.empty()) return {};
  const Cause& cause = *outcome.cause;
  std::string report;
  if (!cause.evidence.empty()) {
    report += cause.rank ? "ringrun: the last stderr lines of the rank that failed:\n"
                         : "ringrun: the last messages from the connection:\n";
    for (const std::string& line : cause.evidence) report += formatted("  | {}\n", line);
  }
  report += "ringrun: " + cause.message;

  size_t consequences = 0;
  for (uint32_t rank = 0; rank < outcome.ranks.size(); ++rank) {
    if (outcome.is_consequence(rank)) ++consequences;
  }
  if (consequences > 0) {
    report += formatted("; {} ended as a consequence",
                        counted(consequences, cause.rank ? "other rank" : "rank"));
  }
  return report;
}

}  // namespace ringrun::launcher
