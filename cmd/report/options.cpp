#include "cmd/report/options.hpp"

#include <CLI/CLI.hpp>

#include "common/exit_status.hpp"
#include "launcher/hosts/host.hpp"

namespace ringrun::report {

std::variant<Options, int> parse_options(int argc, char** argv) {
  Options options;
  CLI::App app(
      "Shows where a job's time went, from a timeline of ringrun's or Horovod's.\n"
      "With --estimate, predicts the bytes of a training step instead.",
      "ringrun-report");
  app.footer(
      "Examples:\n"
      "  ringrun-report trace.json --html report.html\n"
      "  ringrun-report --estimate --parameters 25.6M --hosts 4 --slots 8");
  app.set_version_flag("--version", "ringrun-report " RINGRUN_VERSION);
  const auto add = [&](const char* names, auto& value, const char* text, const char* help) {
    return app.add_option(names, value, help)->option_text(text);
  };

  auto* trace = add("TRACE", options.trace, " ", "The timeline, plain or gzipped; - is stdin");
  app.add_flag("--json", options.json, "Print one line of JSON instead of tables");
  add("--html", options.page, "FILE", "Also write one page with plots")->needs(trace);
  add("--top", options.top, "N", "Most tensors, ranks and links to list; 0 for all (default: 16)")
      ->check(CLI::Range(0, 1'000'000'000))
      ->needs(trace);

  auto* estimate = app.add_flag("--estimate", options.estimate, "Predict each host's traffic")
                       ->option_text(" ")
                       ->group("Estimate")
                       ->excludes(trace);
  const auto add_input = [&](const char* names, auto& value, const char* text, const char* help) {
    return add(names, value, text, help)->group("Estimate")->needs(estimate);
  };
  add_input("--parameters", options.parameters, "N", "The model's size, such as 25.6M or 7B");
  add_input("--dtype", options.dtype, "TYPE", "The gradients' type (default: float32)");
  auto* hosts = add_input("-H,--hosts", options.hosts, "N|LIST", "A count, or a list as a:4,b:2");
  add_input("--hostfile", options.hostfile, "FILE", "The hosts, as for ringrun")->excludes(hosts);
  add_input("--slots,--slots-per-host", options.slots, "N", "Ranks on each host (default: 1)")
      ->check(CLI::Range(1U, launcher::kMaxRanks));
  add_input("--calls", options.calls, "N", "Allreduces in a step, after fusion (default: 1)")
      ->check(CLI::Range(1, 1'000'000'000));
  add_input("--mtu", options.mtu, "N", "The links' largest packet (default: 1500)")
      ->check(CLI::Range(576, 65536));

  try {
    app.parse(argc, argv);
    if (!options.estimate && options.trace.empty()) {
      throw CLI::ValidationError("Name a timeline, or give --estimate");
    }
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageStatus;
  }
  if (options.top == 0) options.top = SIZE_MAX;
  return options;
}

}  // namespace ringrun::report
