#include "launcher/options/table.hpp"

#include <array>

#include "collector/protocol.hpp"
#include "launcher/options/actions.hpp"

namespace ringrun::launcher {
namespace {

template <auto Field, auto Reading>
void store(Options& options, const Value& value) {
  options.*Field = (value.*Reading)();
}

template <auto Field, auto Constant = true>
void set(Options& options, const Value& /*value*/) {
  options.*Field = Constant;
}

void set_slots(Options& options, const Value& value) { options.slots_per_host = value.slots(1); }

void set_timeline_limit(Options& options, const Value& value) {
  options.exports["RINGRUN_TIMELINE_MAX_MB"] = as_real(value);
}

// Builds a Flag, so that a row of the table names only what sets it apart.
struct Row : Flag {
  using Text = std::string_view;

  constexpr Row with(Text Flag::* field, Text text) const {
    Row row = *this;
    row.*field = text;
    return row;
  }
  constexpr Row negated_by(Text words) const { return with(&Flag::negations, words); }
  constexpr Row deprecating(Text words) const { return with(&Flag::deprecated, words); }
  constexpr Row yaml(Text key) const { return with(&Flag::config_key, key); }
  constexpr Row one_of(Text name) const { return with(&Flag::group, name); }
  constexpr Row only_with(Text flag) const { return with(&Flag::needs, flag); }
  constexpr Row ignored(Text reason) const { return with(&Flag::no_effect, reason); }
};

// A flag that horovodrun has too.
constexpr Row horovod(Row::Text spellings, Row::Text value_name, Row::Text help,
                      decltype(Flag::apply) apply = nullptr) {
  return {{.spellings = spellings, .value_name = value_name, .help = help, .apply = apply}};
}

// A flag that only ringrun has.
constexpr Row own(Row::Text spellings, Row::Text value_name, Row::Text help,
                  decltype(Flag::apply) apply) {
  Row row = horovod(spellings, value_name, help, apply);
  row.from_horovod = false;
  return row;
}

// A flag of horovodrun's that sets a variable, whose name is all the help it needs.
constexpr Row tuning(Row::Text spellings, Row::Text value_name, Row::Text variable,
                     decltype(Flag::convert) convert) {
  Row row = horovod(spellings, value_name, variable).with(&Flag::variable, variable);
  row.convert = convert;
  return row;
}

constexpr auto kPlacement = std::to_array<Flag>({
    horovod("-np --num-proc", "N", "Number of ranks (default: one for every slot)",
            store<&Options::rank_count, &Value::rank_count>),
    horovod("-H --hosts", "LIST", "Hosts and their slots, such as a:4,b:4 or node[01-16]:gpu",
            set_hosts)
        .one_of("hosts"),
    horovod("-hostfile --hostfile", "FILE",
            "Read the hosts from a Horovod, Open MPI, MPICH, DeepSpeed or PBS hostfile",
            store<&Options::hostfile, &Value::nonempty>)
        .one_of("hosts"),
    horovod("--slots-per-host", "N|gpu",
            "Slots on each host, or one for each visible GPU; only a count in -H overrides it",
            set_slots),
    own("--share-gpu", "", "Let several ranks use one GPU, for testing", set<&Options::share_gpu>),
});

constexpr auto kNodes = std::to_array<Flag>({
    own("--nnodes", "N", "Form one job of N launchers", set_node_count),
    own("--node_rank --node-rank", "K", "Which of them this is, from 0", set_node_rank),
    own("--rendezvous", "HOST:PORT", "Where node 0 waits for the others",
        store<&Options::rendezvous, &Value::nonempty>),
    own("--secret-file", "FILE", "The secret of all nodes (default: $RINGRUN_SECRET)",
        store<&Options::secret_file, &Value::nonempty>),
});

constexpr auto kPrograms = std::to_array<Flag>({
    own("--tf-config", "", "Give each rank a TF_CONFIG, for MultiWorkerMirroredStrategy",
        set<&Options::tf_config>),
    horovod("--gloo", "", "Serve the store of a Horovod that was built with Gloo",
            set<&Options::controller, Controller::kGloo>)
        .one_of("controller"),
    horovod("--mpi", "", "Start the ranks through mpirun, as Open MPI needs",
            set<&Options::controller, Controller::kMpi>)
        .one_of("controller"),
    horovod("--mpi-args", "TEXT", "More flags for the mpirun of --mpi", add_mpi_arguments),
    horovod("--binding-args", "TEXT", "The same as --mpi-args", add_mpi_arguments),
    own("--no-mpi", "", "Let each rank of an MPI program run alone",
        set<&Options::serve_pmi, false>),
    horovod("--jsrun", "", "Ignored, with a warning").one_of("controller").ignored(kNoJsrun),
    // Only the configuration file has this one, in place of --gloo, --mpi and --jsrun.
    horovod("", "NAME", "", choose_controller).one_of("controller").yaml("controller"),
});

constexpr auto kConnections = std::to_array<Flag>({
    horovod("-p --ssh-port", "PORT", "SSH port of the hosts",
            store<&Options::ssh_port, &Value::port>),
    horovod("-i --ssh-identity-file", "FILE", "SSH private key",
            store<&Options::ssh_identity_file, &Value::nonempty>),
    own("--rsh", "COMMAND", "Reach hosts by this instead of ssh: 'kubectl exec -i {host} --'",
        store<&Options::rsh, &Value::command_words>),
    horovod("--network-interfaces", "LIST", "Use only these interfaces, such as eth0,ib0",
            add_interfaces),
    horovod("--network-interface", "NAME", "Add one interface to that list", add_interface),
    own("--port-range", "LOW-HIGH", "Listen only on these ports",
        store<&Options::ports, &Value::port_range>),
    horovod("--disable-cache", "", "Check every host afresh and leave no SSH connection open",
            set<&Options::disable_cache>),
    own("--clear-cache", "", "Forget all host checks and close the kept SSH connections",
        set<&Options::clear_cache>),
});

constexpr auto kWorkers = std::to_array<Flag>({
    own("-x", "NAME[=VALUE]", "Set a variable in every rank; NAME alone copies its value here",
        add_export),
    own("--unset", "NAME", "Keep a variable from the ranks", add_unset),
    own("--wdir", "DIR", "Working directory of the ranks (default: the current one)",
        store<&Options::directory, &Value::nonempty>),
    own("--stdin", "", "Send standard input to rank 0 even if it is no terminal",
        set<&Options::forward_stdin>),
});

constexpr auto kTimeLimits = std::to_array<Flag>({
    horovod("--start-timeout", "TIME",
            "Give up if the hosts are not ready by then (default: $HOROVOD_START_TIMEOUT or 30)",
            set_start_timeout),
    own("--timeout", "TIME", "End the job after this long, with status 124",
        store<&Options::timeout, &Value::timeout>),
    own("--idle-timeout", "TIME", "End the job when no rank has printed for this long",
        store<&Options::idle_timeout, &Value::timeout>),
    own("--heartbeat-timeout", "TIME", "Count a host as lost after this much silence (default: 60)",
        store<&Options::heartbeat_timeout, &Value::timeout>),
    own("--grace-period", "TIME", "Wait this long between TERM and KILL (default: 30)",
        store<&Options::grace_period, &Value::duration>),
});

constexpr auto kRestarts = std::to_array<Flag>({
    own("--max-restarts", "N", "Start all ranks again after a failure, at most this often",
        store<&Options::max_restarts, &Value::count>),
    own("--restart-delay", "TIME", "Pause before a restart, doubled each time (default: 0.1)",
        store<&Options::restart_delay, &Value::duration>)
        .only_with("--max-restarts"),
    own("--fatal-statuses", "LIST", "Do not restart after these exit statuses, such as 2,64-78",
        set_fatal_statuses)
        .only_with("--max-restarts"),
});

constexpr auto kElastic = std::to_array<Flag>({
    horovod("--min-np --min-num-proc", "N", "Go on with as few as N ranks (default: -np)",
            store<&Options::min_ranks, &Value::rank_count>),
    horovod("--max-np --max-num-proc", "N", "Grow to at most N ranks (default: every slot)",
            store<&Options::max_ranks, &Value::rank_count>),
    horovod("--host-discovery-script", "SCRIPT", "Run this every second for lines of HOST[:SLOTS]",
            store<&Options::discovery_script, &Value::nonempty>)
        .one_of("hosts"),
    horovod("--elastic-timeout", "TIME",
            "Wait this long for enough slots (default: $HOROVOD_ELASTIC_TIMEOUT or 600)",
            store<&Options::elastic_timeout, &Value::duration>),
    horovod("--reset-limit", "N", "End the job rather than reset it more often",
            store<&Options::reset_limit, &Value::count>),
    horovod("--blacklist-cooldown-range", "LOW HIGH",
            "Try a host that has failed again, after about LOW to HIGH seconds", set_cooldown),
});

constexpr auto kOutput = std::to_array<Flag>({
    own("--no-prefix", "", "Leave out the [RANK]<stdout>: before each line",
        set<&Options::prefix, false>),
    horovod("-prefix-timestamp --prefix-output-with-timestamp", "", "Start each line with the time",
            set<&Options::timestamps>),
    own("--output-ranks", "LIST", "Show the output of these ranks only, such as 0,4-7",
        store<&Options::output_ranks, &Value::ranks>),
    horovod("--output-filename", "DIR", "Also write the output to DIR/rank.N/stdout and stderr",
            store<&Options::output_directory, &Value::nonempty>),
    own("--summary-json", "FILE",
        "Write each rank's host, status, time and peak memory, and the cause of a failure",
        store<&Options::summary_file, &Value::nonempty>),
    horovod("--verbose", "", "Say what the launcher is doing", set<&Options::verbose>),
});

constexpr auto kTracing = std::to_array<Flag>({
    tuning("--timeline-filename", "FILE", collector::kTimelineVariable, as_text)
        .with(&Flag::help, "Record all ranks' operations in this Chrome trace (HOROVOD_TIMELINE)")
        .yaml("timeline.filename"),
    tuning("--timeline-mark-cycles", "", "HOROVOD_TIMELINE_MARK_CYCLES", as_bit)
        .with(&Flag::help, "Also mark the engine's rounds (HOROVOD_TIMELINE_MARK_CYCLES)")
        .negated_by("--no-timeline-mark-cycles")
        .only_with("--timeline-filename")
        .yaml("timeline.mark_cycles"),
    own("--timeline-max-mb", "X", "End a timeline at this size (default: 1024; 0: never)",
        set_timeline_limit),
    own("--traffic", "", "At the end, print the bytes sent, beside the least possible",
        set<&Options::traffic>),
});

constexpr auto kModes = std::to_array<Flag>({
    own("--dry-run", "", "Print where each rank would run, and contact no host",
        set<&Options::mode, Mode::kDryRun>)
        .one_of("mode"),
    own("--json", "", "With --dry-run, print JSON", set<&Options::json>),
    own("--check", "", "Examine every host and report what would trouble a job",
        set<&Options::mode, Mode::kCheck>)
        .one_of("mode"),
    horovod("-cb --check-build", "", "Print what this build can do",
            set<&Options::mode, Mode::kCheckBuild>)
        .one_of("mode"),
    horovod("-v --version", "", "Print the version", set<&Options::mode, Mode::kVersion>),
    horovod("-h --help", "", "Print this text", set<&Options::mode, Mode::kHelp>),
});

constexpr auto kTuning = std::to_array<Flag>({
    horovod("--config-file", "FILE", "Read tuning settings from YAML; flags override them"),
    tuning("--fusion-threshold-mb", "N", "HOROVOD_FUSION_THRESHOLD", as_bytes_from_mib)
        .yaml("params.fusion_threshold_mb"),
    tuning("--cycle-time-ms", "X", "HOROVOD_CYCLE_TIME", as_real).yaml("params.cycle_time_ms"),
    tuning("--cache-capacity", "N", "HOROVOD_CACHE_CAPACITY", as_count)
        .yaml("params.cache_capacity"),
    tuning("--hierarchical-allreduce", "", "HOROVOD_HIERARCHICAL_ALLREDUCE", as_bit)
        .negated_by("--no-hierarchical-allreduce")
        .yaml("params.hierarchical_allreduce"),
    tuning("--hierarchical-allgather", "", "HOROVOD_HIERARCHICAL_ALLGATHER", as_bit)
        .negated_by("--no-hierarchical-allgather")
        .yaml("params.hierarchical_allgather"),
    tuning("--torus-allreduce", "", "HOROVOD_TORUS_ALLREDUCE", as_bit)
        .negated_by("--no-torus-allreduce")
        .yaml("params.torus_allreduce"),
    tuning("--autotune", "", "HOROVOD_AUTOTUNE", as_bit)
        .negated_by("--no-autotune")
        .yaml("autotune.enabled"),
    tuning("--autotune-log-file", "FILE", "HOROVOD_AUTOTUNE_LOG", as_text)
        .only_with("--autotune")
        .yaml("autotune.log_file"),
    tuning("--autotune-warmup-samples", "N", "HOROVOD_AUTOTUNE_WARMUP_SAMPLES", as_count)
        .only_with("--autotune")
        .yaml("autotune.warmup_samples"),
    tuning("--autotune-steps-per-sample", "N", "HOROVOD_AUTOTUNE_STEPS_PER_SAMPLE", as_count)
        .only_with("--autotune")
        .yaml("autotune.steps_per_sample"),
    tuning("--autotune-bayes-opt-max-samples", "N", "HOROVOD_AUTOTUNE_BAYES_OPT_MAX_SAMPLES",
           as_count)
        .only_with("--autotune")
        .yaml("autotune.bayes_opt_max_samples"),
    tuning("--autotune-gaussian-process-noise", "X", "HOROVOD_AUTOTUNE_GAUSSIAN_PROCESS_NOISE",
           as_fraction)
        .only_with("--autotune")
        .yaml("autotune.gaussian_process_noise"),
    tuning("--stall-check", "", "HOROVOD_STALL_CHECK_DISABLE", as_inverted_bit)
        .negated_by("--no-stall-check")
        .yaml("stall_check.enabled"),
    tuning("--stall-check-warning-time-seconds", "N", "HOROVOD_STALL_CHECK_TIME_SECONDS",
           as_seconds)
        .yaml("stall_check.warning_time_seconds"),
    tuning("--stall-check-shutdown-time-seconds", "N", "HOROVOD_STALL_SHUTDOWN_TIME_SECONDS",
           as_seconds)
        .yaml("stall_check.shutdown_time_seconds"),
    tuning("--mpi-threads-disable", "", "HOROVOD_MPI_THREADS_DISABLE", as_bit)
        .negated_by("--no-mpi-threads-disable")
        .yaml("library_options.mpi_threads_disable"),
    tuning("--num-nccl-streams", "N", "HOROVOD_NUM_NCCL_STREAMS", as_count)
        .yaml("library_options.num_nccl_streams"),
    tuning("--thread-affinity", "N", "HOROVOD_THREAD_AFFINITY", as_count)
        .yaml("library_options.thread_affinity"),
    tuning("--gloo-timeout-seconds", "N", "HOROVOD_GLOO_TIMEOUT_SECONDS", as_seconds)
        .yaml("library_options.gloo_timeout_seconds"),
    tuning("--log-level", "LEVEL", "HOROVOD_LOG_LEVEL", as_log_level).yaml("logging.level"),
    tuning("--no-log-hide-timestamp --log-with-timestamp", "", "HOROVOD_LOG_HIDE_TIME",
           as_inverted_bit)
        .negated_by("--log-hide-timestamp --log-without-timestamp")
        .deprecating("--no-log-hide-timestamp --log-hide-timestamp")
        .yaml("logging.with_timestamp"),
    tuning("--tcp", "", "NCCL_IB_DISABLE", as_bit),
});

constexpr auto kSections = std::to_array<FlagSection>({
    {"Ranks and hosts", kPlacement},
    {"One launcher on each node (srun and a PyTorchJob fill these in)", kNodes},
    {"Programs for other launchers (torchrun's and MPICH's need no flag)", kPrograms},
    {"Connections", kConnections},
    {"What the ranks get", kWorkers},
    {"Time limits (TIME is seconds, or a number with s, m or h)", kTimeLimits},
    {"Restarts, for any program", kRestarts},
    {"Elastic jobs, whose ranks rejoin (with --min-np or a script)", kElastic},
    {"Output", kOutput},
    {"Where the time and the bytes go (Ctrl-\\ says who waits for whom)", kTracing},
    {"Instead of running the job", kModes},
    {"Horovod's tuning (exported; the runtime reads only fusion and stall settings)", kTuning},
});

}  // namespace

std::span<const FlagSection> flag_sections() { return kSections; }

std::vector<const Flag*> all_flags() {
  std::vector<const Flag*> flags;
  for (const FlagSection& section : kSections) {
    for (const Flag& flag : section.flags) flags.push_back(&flag);
  }
  return flags;
}

}  // namespace ringrun::launcher
