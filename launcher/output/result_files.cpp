#include "launcher/output/result_files.hpp"

#include <fcntl.h>

#include <algorithm>

#include "collector/collector.hpp"
#include "common/error.hpp"

namespace ringrun::launcher {

Fd create_summary(const std::string& path) {
  if (path.empty()) return {};
  Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!file) {
    throw UsageError("cannot create {} for --summary-json: {}", in_quotes(path), errno_text());
  }
  return file;
}

void create_timeline(const Options& options, const Environment& environment) try {
  constexpr std::string_view kName = collector::kTimelineVariable;
  const bool is_unset = std::ranges::find(options.unsets, kName) != options.unsets.end();
  const bool is_inherited = !is_unset && !options.exports.contains(kName);
  const auto path = variable(is_inherited ? environment : options.exports, kName);
  if (path && *path != collector::kDynamicTimeline) collector::create_empty_timeline(*path);
} catch (const Error& error) {
  throw UsageError("{}", error.what());
}

}  // namespace ringrun::launcher
