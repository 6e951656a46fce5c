#include "launcher/options/options.hpp"

#include <algorithm>

#include "common/text.hpp"
#include "launcher/options/command_line.hpp"
#include "launcher/options/config_file.hpp"
#include "launcher/options/words.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/launcher_input/support.hpp"

namespace ringrun::launcher::test {
namespace {

using namespace std::chrono_literals;
using Words = std::vector<std::string>;
using Cases = std::vector<std::pair<std::string, std::string>>;

Options parse(std::string_view line, const Environment& environment = {}) {
  return parse_options(shell_words(line), environment);
}

// The exported variables, then the warnings, each on a line.
std::string effects(std::string_view line, const Environment& environment = {}) {
  return outcome([&] {
    const Options options = parse(line, environment);
    Words lines;
    for (const auto& [name, value] : options.exports)
      lines.push_back(formatted("{}={}", name, value));
    for (const std::string& warning : options.warnings) lines.push_back("warning: " + warning);
    return joined(lines, "\n");
  });
}

std::string effects_of_yaml(std::string_view yaml, std::string_view flags = "") {
  const TextFile file(yaml);
  std::string text = effects(formatted("{} --config-file {} prog", flags, file.path()));
  for (size_t at = 0; (at = text.find(file.path())) != std::string::npos;) {
    text.replace(at, file.path().size(), "FILE");
  }
  return text;
}

// The flag that `word` stands for, or an error.
std::string flag_named_by(const std::string& word) {
  return outcome([&] {
    return std::string(split_command_line({word, "1", "2"}).settings.at(0).flag->name());
  });
}

TEST_CASE("the first word that is no flag starts the command, which is kept as it is") {
  const Words command = {"prog", "--title", "two words", "", R"({"k":1})", "-np", "3", "A=1"};
  Words arguments = {"-np", "2"};
  arguments.insert(arguments.end(), command.begin(), command.end());
  CHECK(parse_options(arguments, {}).command == command);
  CHECK(parse_options(arguments, {}).rank_count == 2U);
  CHECK(parse("-- -odd -v").command == Words{"-odd", "-v"});
  CHECK(parse("-H a -- b:2").command == Words{"b:2"});
  CHECK(parse("-H a,b, prog").command == Words{"prog"});
  CHECK(parse("A=1 ./b=c").command == Words{"./b=c"});
}

TEST_CASE("values may be attached as argparse allows") {
  for (const char* flag : {"-np 3", "-np=3", "-n 3", "--num-proc=3", "--num-p 3", "-np 1 -np 3"}) {
    CHECK(parse(formatted("{} prog", flag)).rank_count == 3U);
  }
  CHECK(parse("-p2222 prog").ssh_port == 2222);
  CHECK(parse("-Ha:2 prog").hosts == "a:2");
  CHECK(effects("-xA=b=c prog") == "A=b=c");
}

TEST_CASE("each launcher flag reaches its field") {
  const Options options = parse(
      "-hostfile h --slots-per-host gpu --share-gpu -i 'my key' --disable-cache --clear-cache "
      "--network-interfaces eth0,ib0 --network-interface ib1 --network-interface eth0 "
      "--port-range 40000-40020 --unset A --wdir /w --stdin --start-timeout 1.5 --timeout 2h "
      "--idle-timeout 10m --heartbeat-timeout 0.25s --grace-period 0 --no-prefix "
      "-prefix-timestamp --output-ranks 0,4-6 --output-filename out --summary-json s --verbose p");
  CHECK(options.hostfile == "h");
  CHECK(options.slots_per_host.value_or(Slots{}).per_gpu);
  CHECK(options.ssh_identity_file == "my key");
  CHECK(options.network_interfaces == Words{"eth0", "ib0", "ib1"});
  CHECK(to_string(options.ports) == "40000-40020");
  CHECK(options.unsets == Words{"A"});
  CHECK(Words{options.directory, options.output_directory, options.summary_file} ==
        Words{"/w", "out", "s"});
  CHECK(options.start_timeout == 1500ms);
  CHECK((options.timeout == 2h && options.idle_timeout == 10min));
  CHECK((options.heartbeat_timeout == 250ms && options.grace_period == 0ms));
  CHECK(options.output_ranks == std::set<uint32_t>{0, 4, 5, 6});
  CHECK((options.share_gpu && options.disable_cache && options.clear_cache));
  CHECK((options.forward_stdin && !options.prefix && options.timestamps && options.verbose));
  CHECK(options.warnings.empty());
  CHECK(parse(R"(--rsh "kubectl exec -c 'a b' {host} --" p)").rsh ==
        Words{"kubectl", "exec", "-c", "a b", "{host}", "--"});
}

TEST_CASE("modes need no command, and help overrides what is wrong with the rest") {
  CHECK(parse("--dry-run --json").mode == Mode::kDryRun);
  CHECK(parse("--check").mode == Mode::kCheck);
  CHECK(parse("-cb").mode == Mode::kCheckBuild);
  CHECK(parse("--clear-cache").mode == Mode::kRun);
  CHECK(parse("-v").mode == Mode::kVersion);
  CHECK(parse("-np many --config-file absent -h --nonsense").mode == Mode::kHelp);
}

TEST_CASE("the start timeout comes from the flag, else the environment") {
  CHECK(parse("p").start_timeout == 30s);
  CHECK(parse("p", {{"HOROVOD_START_TIMEOUT", "600"}}).start_timeout == 600s);
  CHECK(parse("--start-timeout 5 p", {{"HOROVOD_START_TIMEOUT", "x"}}).start_timeout == 5s);
  CHECK(has(effects("p", {{"HOROVOD_START_TIMEOUT", "x"}}), "HOROVOD_START_TIMEOUT takes a time"));
}

TEST_CASE("flags export exactly their variables") {
  const Cases cases = {
      {"", ""},
      {"--gloo", ""},
      {"-x GPUS -x EMPTY -x 'a.b=8(x3)'", "EMPTY=\nGPUS=5,2\na.b=8(x3)"},
      {"-x A=1 A=2 B=", "A=2\nB="},
      {"--fusion-threshold-mb 32", "HOROVOD_FUSION_THRESHOLD=33554432"},
      {"--fusion-threshold-mb 0", "HOROVOD_FUSION_THRESHOLD=0"},
      {"--cycle-time-ms 3.5", "HOROVOD_CYCLE_TIME=3.5"},
      {"--no-hierarchical-allreduce", "HOROVOD_HIERARCHICAL_ALLREDUCE=0"},
      {"--autotune-log-file a.csv --autotune", "HOROVOD_AUTOTUNE=1\nHOROVOD_AUTOTUNE_LOG=a.csv"},
      {"--no-stall-check", "HOROVOD_STALL_CHECK_DISABLE=1"},
      {"--stall-check --stall-check", "HOROVOD_STALL_CHECK_DISABLE=0"},
      {"--log-level debug", "HOROVOD_LOG_LEVEL=DEBUG"},
      {"--log-with-timestamp", "HOROVOD_LOG_HIDE_TIME=0"},
      {"--log-without-timestamp", "HOROVOD_LOG_HIDE_TIME=1"},
      {"--tcp", "NCCL_IB_DISABLE=1"},
  };
  for (const auto& [flags, exports] : cases) {
    CAPTURE(flags);
    CHECK(effects(flags + " prog", {{"GPUS", "5,2"}, {"EMPTY", ""}}) == exports);
  }
}

TEST_CASE("a flag that is harmless to ignore gives a warning") {
  const Cases cases = {
      {"--jsrun", "--jsrun has no effect"},
      {"--mpi-args '--map-by=node -x A'", "--mpi-args has no effect"},
      {"--binding-args=--bind-to", "--binding-args has no effect"},
      {"--max-np 4", "--max-np has no effect"},
      {"--blacklist-cooldown-range 1 10", "--blacklist-cooldown-range has no effect"},
      {"--timeline-mark-cycles", "no effect without --timeline-filename"},
      {"--no-autotune --autotune-warmup-samples 1", "HOROVOD_AUTOTUNE=0\nwarning: --autotune-w"},
      {"--log-hide-timestamp", "=1\nwarning: --log-hide-timestamp is deprecated; use --log-witho"},
      {"--network-interface a,b", "deprecated"},
      {"--stall-check-shutdown-time-seconds 59", "below the stall warning time"},
      {"-x ABSENT", "-x ABSENT has no effect"},
      {"-H a -H b", "only the last -H counts"},
      {"-np 2 --output-ranks 0,2", "the last rank is 1"},
      {"--rsh rsh -p 22", "no effect with --rsh"},
  };
  for (const auto& [flags, part] : cases) {
    const std::string result = effects(flags + " prog");
    CAPTURE(flags, result);
    CHECK((has(result, "warning: ") && has(result, part)));
  }
}

TEST_CASE("a bad command line is refused with its cause") {
  const Cases cases = {
      {"", "no program to run"},
      {"A=1", "no program to run"},
      {"-np", "-np needs a value"},
      {"-np --verbose p", "looks like a flag"},
      {"-np 0 p", "-np takes a whole number from 1"},
      {"-np -1 p", "not '-1'"},
      {"-np 99999999999 p", "not '99999999999'"},
      {"-np python train.py", "not 'python'"},
      {"-np2 p", "did you mean -np 2?"},
      {"--np 2 p", "did you mean -np?"},
      {"--hostfiel h p", "did you mean --hostfile?"},
      {"--disable_cache p", "did you mean --disable-cache?"},
      {"-prefix-timestmp p", "did you mean -prefix-timestamp?"},
      {"-host a p", "did you mean -H?"},
      {"--nproc_per_node=8 p", "did you mean --slots-per-host?"},
      {"\u2013np 2 p", "typographic dash"},
      {"--frobnicate p", "--help lists"},
      {"--ssh 1 p", "ambiguous: it could be --ssh-port, --ssh-identity-file"},
      {"--verbose=1 p", "takes no value"},
      {"-H a:2 b:2 p", "comma and no space: -H 'a:2,b:2'"},
      {"-H a:2, b:2 -np 4 p", "-H 'a:2,b:2'"},
      {"-H '' p", "empty value"},
      {"-H a --hostfile h p", "-H and --hostfile exclude each other"},
      {"--gloo --mpi p", "exclude each other"},
      {"--autotune --no-autotune p", "exclude each other"},
      {"--dry-run --check", "exclude each other"},
      {"--json p", "needs --dry-run"},
      {"--min-np 4 --max-np 2 p", "is more than"},
      {"--blacklist-cooldown-range 10 1 p", "the lower first"},
      {"--cache-capacity -1 p", "from 0"},
      {"--cycle-time-ms nan p", "from 0"},
      {"--autotune-gaussian-process-noise 1.1 p", "from 0 to 1"},
      {"--log-level LOUD p", "one of TRACE"},
      {"-p 65536 p", "to 65535"},
      {"--port-range 9-3 p", "range of ports"},
      {"--timeout 0 p", "0.001s or more"},
      {"--timeout 5ms p", "such as 30, 0.5s"},
      {"--timeout 1e99h p", "up to a year"},
      {"--output-ranks 7-4 p", "such as 0,4-7"},
      {"--output-ranks 0-4294967295 p", "at most"},
      {"--slots-per-host 0 p", "gpu or a whole number"},
      {"--rsh \"ssh 'a\" p", "--rsh: a ' quote is never closed"},
      {"--rsh ' ' p", "takes a command"},
      {"-x 'A B=secret' p", "not 'A B'"},
      {"-x A=1 --unset A p", "both sets and unsets A"},
      {"--config-file /absent/c.yaml p", "cannot read configuration file '/absent/c.yaml'"},
  };
  for (const auto& [line, part] : cases) {
    const std::string result = effects(line);
    CAPTURE(line, result);
    CHECK((result.starts_with("error: ") && has(result, part)));
  }
}

TEST_CASE("every abbreviation that is unique in horovodrun keeps its meaning") {
  std::map<std::string, std::string> names;
  for (const Flag* flag : all_flags()) {
    if (!flag->from_horovod) continue;
    for (const auto list : {flag->spellings, flag->negations}) {
      for (const auto spelling : split(list, " ")) names.emplace(spelling, flag->name());
    }
  }
  std::map<std::string, Words> meanings;
  for (const auto& [spelling, name] : names) {
    CHECK(flag_named_by(spelling) == name);
    const size_t longest = spelling.starts_with("--") ? spelling.size() : 2;
    for (size_t size = 2; size <= longest; ++size) {
      meanings[spelling.substr(0, size)].push_back(name);
    }
  }
  for (const char* own_flag : {"--check", "--no-mpi"}) meanings.erase(own_flag);
  for (const auto& [prefix, flags] : meanings) {
    CAPTURE(prefix);
    if (flags.size() == 1) CHECK(flag_named_by(prefix) == flags.front());
  }
  CHECK(flag_named_by("--js") == "--jsrun");
  CHECK(flag_named_by("--dry") == "--dry-run");
}

TEST_CASE("the help names every flag and fits a terminal") {
  const std::string help = help_text();
  for (const Flag* flag : all_flags()) {
    if (!flag->spellings.empty()) CHECK(has(help, flag->name().substr(2)));
  }
  for (const std::string_view line : split(help, "\n")) CHECK(line.size() <= 80);
}

TEST_CASE("each key of the configuration file does what its flag does") {
  for (const Flag* flag : all_flags()) {
    const auto path = split(flag->config_key, ".");
    if (path.size() != 2) continue;
    const std::string value = flag->value_name == "LEVEL" ? "INFO" : "1";
    const std::string_view gates = "--autotune --stall-check --timeline-filename 1";
    const std::string yaml = formatted("{}:\n  {}: {}\n", path[0], path[1], value);
    const TextFile file(yaml);
    const auto exported = [&](const std::string& flags) {
      return parse(formatted("{} {} p", gates, flags)).exports.at(std::string(flag->variable));
    };
    CAPTURE(yaml);
    CHECK(exported("--config-file " + file.path()) ==
          exported(formatted("{} {}", flag->name(), flag->value_name.empty() ? "" : value)));
  }
}

TEST_CASE("flags override the configuration file") {
  CHECK(effects_of_yaml("params: {cache_capacity: 1}", "--cache-capacity 2") ==
        "HOROVOD_CACHE_CAPACITY=2");
  CHECK(effects_of_yaml("controller: mpi", "--gloo").empty());
  CHECK(effects_of_yaml("autotune: {enabled: no, log_file: a}", "--autotune") ==
        "HOROVOD_AUTOTUNE=1\nHOROVOD_AUTOTUNE_LOG=a");
}

TEST_CASE("configuration files are read as PyYAML reads them") {
  const std::string one = "HOROVOD_CACHE_CAPACITY=1";
  const Cases cases = {
      {"", ""},
      {"version: 1\ncontroller: gloo\nparams:\nautotune:\n", ""},
      {"params:\n  cache_capacity: ~\n", ""},
      {"\xEF\xBB\xBF---\r\nparams:  # note\r\n  cache_capacity: '1'\r\n...\r\n", one},
      {"params:\r  cache_capacity: 1\r", one},
      {"params: {<<: [{cache_capacity: 1}, {cache_capacity: 2}]}", one},
      {"params: {cache_capacity: 1, <<: {cache_capacity: 2}}", one},
      {"stall_check: {enabled: Off}", "HOROVOD_STALL_CHECK_DISABLE=1"},
      {"stall_check: {warning_time_seconds: 9}",
       "HOROVOD_STALL_CHECK_DISABLE=0\nHOROVOD_STALL_CHECK_TIME_SECONDS=9"},
      {"timeline: {filename: ''}", ""},
  };
  for (const auto& [yaml, exports] : cases) {
    CAPTURE(yaml);
    CHECK(effects_of_yaml(yaml) == exports);
  }
}

TEST_CASE("what is wrong with a configuration file is named with its line") {
  std::string laughs = "a0: &a0 {x: 1}\n";
  for (int i = 1; i < 60; ++i)
    laughs += formatted("a{0}: &a{0} {{<<: [*a{1}, *a{1}]}}\n", i, i - 1);
  const Cases cases = {
      {"params:\n  cycle_time: 1",
       "warning: FILE:2: unknown key 'params.cycle_time' is ignored; "
       "did you mean params.cycle_time_ms?"},
      {"parms: {}", "ignored; did you mean params?"},
      {"cache_capacity: 1", "did you mean params.cache_capacity?"},
      {"hostfile: h", "give --hostfile on the command line"},
      {"controller: js", "warning: FILE:1: controller has no effect"},
      {"params:\n cache_capacity: 1\n cache_capacity: 2", "=2\nwarning: FILE:3"},
      {"version: 2", "error: FILE:1: version takes 1"},
      {"\nparams:\n  cycle_time_ms: 1,5", "error: FILE:3: params.cycle_time_ms takes a number"},
      {"params: {cache_capacity: [1]}", "takes a single value"},
      {"params:\n  cache_capacity:1", "a space after the colon"},
      {"params:\n\tcache_capacity: 1", "spaces, not tabs"},
      {"version: 1\nparams:\u00a0x\nlogging:\n  level: INFO", "no-break spaces"},
      {"```yaml\nparams:\n```", "remove the ``` lines"},
      {"params:\n\u00a0 cache_capacity: 1", "outside ASCII"},
      {"a: [1", "error: FILE:1"},
      {"a: 1\n---\nb: 2", "text follows the settings"},
      {"a: " + repeated("[", 10000), "levels deep"},
      {repeated("#", kMaxConfigBytes + 1), "over the limit of 64 KiB"},
      {"params: &loop {<<: *loop}", "over the limit of 1024 keys"},
      {laughs + "params: *a59", "over the limit of 1024 keys"},
  };
  for (const auto& [yaml, part] : cases) {
    const std::string result = effects_of_yaml(yaml);
    CAPTURE(result, part);
    CHECK(has(result, part));
  }
}

TEST_CASE("words survive any of the shell's three ways to quote") {
  Dice dice(1);
  for (int round = 0; round < 500; ++round) {
    Words words(dice.below(4));
    std::string line;
    for (std::string& word : words) {
      word = dice.soup({"a", " ", "\t", "'", "\"", "\\", "#", "$", "\xC3\xA9"}, 6);
      line += "''";
      for (const char letter : word) {
        const uint32_t style = dice.below(3);
        if (style == 0 && letter != '\'') {
          line += formatted("'{}'", letter);
        } else if (style == 1) {
          line += formatted("\"{}{}\"", letter == '"' || letter == '\\' ? "\\" : "", letter);
        } else {
          line += formatted("\\{}", letter);
        }
      }
      line += dice.pick({" ", "\t ", "\n"});
    }
    CAPTURE(line);
    REQUIRE(shell_words(line + dice.pick({"", "# it's a comment"})) == words);
  }
}

TEST_CASE("any command line either keeps its tail as the command or is a usage error") {
  Words pieces = {"", "-", "--", "=", "0", "1", "-1", "2-4", "gpu", "a:2", "'", "\n", "1e9", "s"};
  for (const Flag* flag : all_flags()) pieces.emplace_back(flag->name());
  Dice dice(2);
  int accepted = 0;
  for (int round = 0; round < 3000; ++round) {
    Words arguments(dice.below(4));
    for (std::string& word : arguments) word = dice.soup(pieces, 2);
    arguments.emplace_back("prog");
    CAPTURE(arguments);
    outcome([&] {
      const Words command = parse_options(arguments, {}).command;
      REQUIRE(std::equal(command.rbegin(), command.rend(), arguments.rbegin()));
      ++accepted;
      return std::string();
    });
  }
  CHECK(accepted > 500);
}

TEST_CASE("any configuration file is either read or a usage error that names it") {
  const Words pieces = {"params", "cache_capacity",
                        ": ",     ":",
                        "\n",     "\n  ",
                        "- ",     "[",
                        "]",      "{",
                        "}",      "&a ",
                        "*a",     "<<",
                        "1",      ",",
                        "'",      "? ",
                        "---"};
  Dice dice(3);
  for (int round = 0; round < 2000; ++round) {
    const std::string yaml = dice.soup(pieces, 12);
    const std::string result = effects_of_yaml(yaml);
    CAPTURE(yaml, result);
    REQUIRE((!has(result, "error: ") || result.starts_with("error: FILE")));
  }
}

}  // namespace
}  // namespace ringrun::launcher::test
