#include "launcher/options/options.hpp"

#include <algorithm>

#include "common/error.hpp"
#include "launcher/options/actions.hpp"
#include "launcher/options/command_line.hpp"
#include "launcher/options/config_file.hpp"
#include "launcher/options/words.hpp"

namespace ringrun::launcher {
namespace {

using Settings = std::vector<Setting>;

const Setting* last_setting(const Settings& settings, std::string_view name) {
  const auto found = std::find_if(settings.rbegin(), settings.rend(),
                                  [&](const Setting& each) { return each.flag->name() == name; });
  return found == settings.rend() ? nullptr : &*found;
}

const Value* last_value(const Settings& settings, std::string_view name) {
  const Setting* setting = last_setting(settings, name);
  return setting == nullptr ? nullptr : &setting->value;
}

// The file's settings that the command line leaves standing, then the command line's.
Settings with_config_file(const Settings& given, std::vector<std::string>& warnings) {
  const Value* path = last_value(given, "--config-file");
  if (path == nullptr) return given;
  Settings settings = read_config_file(path->nonempty(), warnings);
  std::erase_if(settings, [&](const Setting& from_file) {
    const Flag* flag = from_file.flag;
    return std::any_of(given.begin(), given.end(), [&](const Setting& other) {
      return other.flag == flag || (!flag->group.empty() && other.flag->group == flag->group);
    });
  });
  settings.insert(settings.end(), given.begin(), given.end());
  return settings;
}

// Turns "-x NAME" into "-x NAME=VALUE".
void copy_variables(Settings& settings, const Environment& environment) {
  for (Setting& setting : settings) {
    if (setting.flag->name() != "-x") continue;
    const auto found = environment.find(setting.value.text);
    if (found != environment.end()) setting.value.text += "=" + found->second;
  }
}

bool is_on(const Setting* setting) {
  return setting != nullptr && (!setting->flag->value_name.empty() || setting->value.boolean());
}

void apply_settings(const Settings& settings, Options& options) {
  for (const auto& [flag, value] : settings) {
    if (flag->apply != nullptr) flag->apply(options, value);
    const std::string exported = flag->convert != nullptr ? flag->convert(value) : "";
    if (!flag->needs.empty() && !is_on(last_setting(settings, flag->needs))) {
      options.warnings.push_back(
          formatted("{} has no effect without {}", value.origin, flag->needs));
      continue;
    }
    if (!flag->variable.empty()) options.exports[std::string(flag->variable)] = exported;
    if (!flag->no_effect.empty()) {
      options.warnings.push_back(formatted("{} has no effect: {}", value.origin, flag->no_effect));
    }
  }
}

// In "-H a:2 b:2 prog" the command would be "b:2".
void check_missing_comma(const Options& options) {
  if (!options.hosts || options.command.empty()) return;
  const std::string& word = options.command.front();
  const std::string_view last = std::string_view(word).substr(word.rfind(':') + 1);
  const bool ends_in_slots = last.size() < word.size() && (is_digits(last) || last == "gpu");
  const bool has_comma = word.starts_with(',') || word.ends_with(',');
  if (!(ends_in_slots || has_comma) || word.find('/') != std::string::npos) return;
  const char* comma = options.hosts->ends_with(',') || word.starts_with(',') ? "" : ",";
  throw UsageError("{} looks like a host, not a program; join hosts by a comma and no space: -H {}",
                   excerpt(word), excerpt(*options.hosts + comma + word));
}

// horovodrun hands its command to a shell, so scripts start it with assignments.
void take_assignments(Options& options) {
  auto word = options.command.begin();
  for (; word != options.command.end(); ++word) {
    const size_t equals = word->find('=');
    const std::string name = word->substr(0, equals);
    if (equals == std::string::npos || !is_word(name, "_") || is_digits(name.substr(0, 1))) break;
    options.exports[name] = word->substr(equals + 1);
  }
  options.command.erase(options.command.begin(), word);
}

void refuse_disorder(const Settings& settings, std::string_view lower, std::string_view higher) {
  const Value* fewest = last_value(settings, lower);
  const Value* most = last_value(settings, higher);
  if (fewest != nullptr && most != nullptr && fewest->rank_count() > most->rank_count()) {
    throw UsageError("{} {} is more than {} {}", fewest->origin, fewest->rank_count(), most->origin,
                     most->rank_count());
  }
}

void refuse_impossible_recovery(const Settings& settings, const Options& options) {
  refuse_disorder(settings, "--min-num-proc", "--max-num-proc");
  const bool has_mpirun = options.controller == Controller::kMpi;
  if (options.max_restarts > 0 && has_mpirun) {
    throw UsageError("with --mpi, mpirun starts the ranks, so it excludes --max-restarts");
  }
  if (!options.is_elastic()) return;
  refuse_disorder(settings, "--min-num-proc", "--num-proc");
  refuse_disorder(settings, "--num-proc", "--max-num-proc");
  if (has_mpirun || options.tf_config) {
    throw UsageError("{} fixes the ranks at the start, so it excludes {}",
                     has_mpirun ? "--mpi" : "--tf-config", kElasticFlags);
  }
  if (options.max_restarts > 0) {
    throw UsageError(
        "a restart would drop the state that an elastic job holds in memory, so --max-restarts "
        "excludes {}",
        kElasticFlags);
  }
}

void refuse_contradictions(const Options& options) {
  if (options.json && options.mode != Mode::kDryRun) throw UsageError("--json needs --dry-run");
  if (options.controller == Controller::kMpi &&
      (!options.serve_pmi || options.tf_config || !options.rsh.empty())) {
    throw UsageError(
        "with --mpi, mpirun starts the ranks, so it excludes --no-mpi, --tf-config and --rsh");
  }
  for (const std::string& name : options.unsets) {
    if (options.exports.contains(name)) {
      throw UsageError("the command line both sets and unsets {}; drop one", name);
    }
  }
  if (options.mode == Mode::kRun && options.command.empty() && !options.clear_cache) {
    throw UsageError("no program to run; try: ringrun -np 2 PROGRAM, or ringrun --help");
  }
}

void warn_of_idle_flags(const Settings& settings, Options& options) {
  const Value* shutdown = last_value(settings, "--stall-check-shutdown-time-seconds");
  const Value* warning = last_value(settings, "--stall-check-warning-time-seconds");
  const Options::Duration warn_after =
      warning != nullptr ? warning->duration() : std::chrono::seconds(60);
  if (shutdown != nullptr && shutdown->duration().count() > 0 &&
      shutdown->duration() < warn_after) {
    options.warnings.push_back(
        formatted("{} has no effect: it is below the stall warning time", shutdown->origin));
  }
  if (options.output_ranks && options.rank_count &&
      *options.output_ranks->rbegin() >= *options.rank_count) {
    options.warnings.push_back(formatted("--output-ranks names rank {}, but the last rank is {}",
                                         *options.output_ranks->rbegin(), *options.rank_count - 1));
  }
  const bool has_mpirun = options.controller == Controller::kMpi;
  for (const char* flag : {"--mpi-args", "--binding-args"}) {
    if (!has_mpirun && last_setting(settings, flag) != nullptr) {
      options.warnings.push_back(formatted("{} has no effect without --mpi", flag));
    }
  }
  for (const char* flag :
       {"--max-num-proc", "--elastic-timeout", "--reset-limit", "--blacklist-cooldown-range"}) {
    const Value* given = last_value(settings, flag);
    if (given == nullptr || options.is_elastic()) continue;
    options.warnings.push_back(
        formatted("{} has no effect without --min-np or --host-discovery-script", given->origin));
  }
  if (has_mpirun && options.output_ranks) {
    options.warnings.emplace_back("--output-ranks has no effect with --mpi");
  }
  if (!options.rsh.empty() && (options.ssh_port != 0 || !options.ssh_identity_file.empty())) {
    options.warnings.emplace_back("-p and -i have no effect with --rsh; put them in its command");
  }
}

}  // namespace

Options parse_options(const std::vector<std::string>& arguments, const Environment& environment) {
  CommandLine line = split_command_line(arguments);
  Options options{.command = std::move(line.command), .warnings = std::move(line.warnings)};
  Settings settings = with_config_file(line.settings, options.warnings);
  copy_variables(settings, environment);
  apply_settings(settings, options);
  if (options.mode == Mode::kHelp || options.mode == Mode::kVersion) return options;

  constexpr const char* kStartTimeout = "HOROVOD_START_TIMEOUT";
  const auto start_timeout = variable(environment, kStartTimeout);
  if (start_timeout && last_value(settings, "--start-timeout") == nullptr) {
    set_start_timeout(options, {kStartTimeout, *start_timeout});
  }
  constexpr const char* kElasticTimeout = "HOROVOD_ELASTIC_TIMEOUT";
  const auto elastic_timeout = variable(environment, kElasticTimeout);
  if (elastic_timeout && options.is_elastic() &&
      last_value(settings, "--elastic-timeout") == nullptr) {
    options.elastic_timeout = Value{kElasticTimeout, *elastic_timeout}.duration();
  }
  if (!line.separated) check_missing_comma(options);
  take_assignments(options);
  refuse_contradictions(options);
  refuse_impossible_recovery(settings, options);
  warn_of_idle_flags(settings, options);
  return options;
}

}  // namespace ringrun::launcher
