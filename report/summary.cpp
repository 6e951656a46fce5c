#include "report/summary.hpp"

#include "report/input/format.hpp"
#include "report/input/trace_file.hpp"
#include "report/printable.hpp"

namespace ringrun::report {
namespace {

// Returns null if the file has no events.
std::unique_ptr<Format> read_events(TraceFile& file, Tally& tally) try {
  std::unique_ptr<Format> format;
  while (const Event* event = file.next()) {
    if (!format) {
      format = event->name == "ringrun_timeline" ? ringrun_format(tally) : horovod_format(tally);
    }
    format->add(*event);
  }
  return format;
} catch (const Error& error) {
  throw Error("{}: {}", file.place(), error.what());
}

}  // namespace

Summary summarize(const std::string& path) try {
  TraceFile file(path);
  Tally tally;
  const std::unique_ptr<Format> format = read_events(file, tally);
  if (!format) throw Error("it has no events");
  tally.summary.complete = file.closed();
  format->finish();
  return std::move(tally).finish();
} catch (const Error& error) {
  throw Error("{}: {}", path == "-" ? "standard input" : printable(path, SIZE_MAX), error.what());
}

}  // namespace ringrun::report
