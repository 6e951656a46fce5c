#include "cmd/bench/options.hpp"

#include <CLI/CLI.hpp>
#include <map>

#include "common/exit_status.hpp"
#include "runtime/reduce/types.hpp"

namespace ringrun::bench {
namespace {

constexpr size_t kMostBytes = size_t{1} << 40;

}  // namespace

std::variant<Options, int> parse_options(int argc, char** argv) {
  const std::vector<std::string> collectives(kCollectiveNames.begin(), kCollectiveNames.end());
  std::map<std::string, ringrun_dtype> dtypes;
  for (size_t index = 0; index < runtime::kTypes.size(); ++index) {
    dtypes.emplace(runtime::kTypes[index].name, static_cast<ringrun_dtype>(index));
  }

  Options options;
  std::string collective = "allreduce";
  std::string dtype = "float32";
  std::string device = "cpu";
  CLI::App app(
      "Times a collective over a range of sizes, and checks every result.\n"
      "Start it with ringrun, as in: ringrun -np 2 ringrun-bench",
      "ringrun-bench");
  app.set_version_flag("--version", std::string("ringrun-bench ") + ringrun_version());
  const auto add_size = [&](const std::string& names, size_t& size, const std::string& help) {
    app.add_option(names, size, help)
        ->option_text("SIZE")
        ->transform(CLI::AsSizeValue(false))
        ->check(CLI::Range(size_t{1}, kMostBytes));
  };
  app.add_option("-c,--collective", collective, "What to time")
      ->check(CLI::IsMember(collectives))
      ->capture_default_str();
  app.add_option("-d,--dtype", dtype, "Element type")
      ->check(CLI::IsMember(dtypes))
      ->capture_default_str();
  app.add_option("--device", device, "Where the buffers are")
      ->check(CLI::IsMember({"cpu", "cuda"}))
      ->capture_default_str();
  app.add_flag("--shared", options.shared, "Take the buffers from ringrun_shared_alloc");
  add_size("-b,--min-bytes", options.min_bytes, "First size, such as 4K (default: 8)");
  add_size("-e,--max-bytes", options.max_bytes, "Last size, such as 1G (default: 64M)");
  app.add_option("-f,--step-factor", options.step_factor, "Ratio of one size to the one before")
      ->check(CLI::Range(2, 1024))
      ->capture_default_str();
  app.add_option("-n,--iters", options.iterations, "Timed calls per size (default: 50 ms of them)")
      ->check(CLI::Range(1, 1'000'000'000));
  app.add_flag("--json", options.json, "Print one line of JSON instead of the table");

  try {
    app.parse(argc, argv);
    if (options.min_bytes > options.max_bytes) {
      throw CLI::ValidationError("--min-bytes is above --max-bytes");
    }
    if (options.shared && device == "cuda") {
      throw CLI::ValidationError("--shared is for host memory; drop it or --device cuda");
    }
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageStatus;
  }
  options.collective = collective_named(collective);
  options.dtype = dtypes.at(dtype);
  options.on_gpu = device == "cuda";
  return options;
}

}  // namespace ringrun::bench
