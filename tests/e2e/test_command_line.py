"""The command line as a job script sees it. The parser's many cases are in the unit tests."""

import json
import re

import pytest

from tests.testbed import ROOT

# Every tuning flag: its key in the configuration file, a value, and what the ranks must get.
TUNING = {
    "--fusion-threshold-mb 32": ("params.fusion_threshold_mb", 32, "FUSION_THRESHOLD=33554432"),
    "--cycle-time-ms 3.5": ("params.cycle_time_ms", 3.5, "CYCLE_TIME=3.5"),
    "--cache-capacity 0": ("params.cache_capacity", 0, "CACHE_CAPACITY=0"),
    "--hierarchical-allreduce": ("params.hierarchical_allreduce", True, "HIERARCHICAL_ALLREDUCE=1"),
    "--no-hierarchical-allgather": (
        "params.hierarchical_allgather",
        False,
        "HIERARCHICAL_ALLGATHER=0",
    ),
    "--torus-allreduce": ("params.torus_allreduce", True, "TORUS_ALLREDUCE=1"),
    "--autotune": ("autotune.enabled", True, "AUTOTUNE=1"),
    "--autotune-log-file 'a b.csv'": ("autotune.log_file", "a b.csv", "AUTOTUNE_LOG=a b.csv"),
    "--autotune-warmup-samples 4": ("autotune.warmup_samples", 4, "AUTOTUNE_WARMUP_SAMPLES=4"),
    "--autotune-steps-per-sample 5": (
        "autotune.steps_per_sample",
        5,
        "AUTOTUNE_STEPS_PER_SAMPLE=5",
    ),
    "--autotune-bayes-opt-max-samples 6": (
        "autotune.bayes_opt_max_samples",
        6,
        "AUTOTUNE_BAYES_OPT_MAX_SAMPLES=6",
    ),
    "--autotune-gaussian-process-noise 0.2": (
        "autotune.gaussian_process_noise",
        0.2,
        "AUTOTUNE_GAUSSIAN_PROCESS_NOISE=0.2",
    ),
    "--timeline-filename t.json": ("timeline.filename", "t.json", "TIMELINE=t.json"),
    "--timeline-mark-cycles": ("timeline.mark_cycles", True, "TIMELINE_MARK_CYCLES=1"),
    "--no-stall-check": ("stall_check.enabled", False, "STALL_CHECK_DISABLE=1"),
    "--stall-check-warning-time-seconds 7": (
        "stall_check.warning_time_seconds",
        7,
        "STALL_CHECK_TIME_SECONDS=7",
    ),
    "--stall-check-shutdown-time-seconds 8": (
        "stall_check.shutdown_time_seconds",
        8,
        "STALL_SHUTDOWN_TIME_SECONDS=8",
    ),
    "--mpi-threads-disable": ("library_options.mpi_threads_disable", True, "MPI_THREADS_DISABLE=1"),
    "--num-nccl-streams 2": ("library_options.num_nccl_streams", 2, "NUM_NCCL_STREAMS=2"),
    "--thread-affinity 1": ("library_options.thread_affinity", 1, "THREAD_AFFINITY=1"),
    "--gloo-timeout-seconds 9": (
        "library_options.gloo_timeout_seconds",
        9,
        "GLOO_TIMEOUT_SECONDS=9",
    ),
    "--log-level INFO": ("logging.level", "INFO", "LOG_LEVEL=INFO"),
    "--log-without-timestamp": ("logging.with_timestamp", False, "LOG_HIDE_TIME=1"),
}
EXPORTED = {f"HOROVOD_{variable}" for _, _, variable in TUNING.values()}


def environment_of_rank(local, flags, **options):
    return set(local.ringrun(flags, "env", **options).check().by_rank()[0])


def test_tuning_flags_reach_the_ranks(local):
    assert environment_of_rank(local, " ".join(TUNING)) >= EXPORTED


def test_the_configuration_file_reaches_the_ranks(local):
    sections = {}
    for path, value, _ in TUNING.values():
        section, key = path.split(".")
        sections[section] = sections.get(section, "") + f"  {key}: {value}\n"
    local.write("tuning.yaml", "".join(f"{name}:\n{keys}" for name, keys in sections.items()))
    assert environment_of_rank(local, "--config-file tuning.yaml") >= EXPORTED


def test_a_flag_overrides_the_file_which_overrides_the_environment(local):
    local.write("tuning.yaml", "params:\n  cache_capacity: 2\n  cycle_time_ms: 2\n")
    inherited = dict.fromkeys(
        ["HOROVOD_CACHE_CAPACITY", "HOROVOD_CYCLE_TIME", "HOROVOD_NUM_NCCL_STREAMS"], 3
    )
    seen = environment_of_rank(local, "--cache-capacity 1 --config-file tuning.yaml", env=inherited)
    assert seen >= {
        "HOROVOD_CACHE_CAPACITY=1",
        "HOROVOD_CYCLE_TIME=2",
        "HOROVOD_NUM_NCCL_STREAMS=3",
    }


def test_variables_are_set_and_unset(local):
    seen = environment_of_rank(local, "-x 'A=8(x3)' --unset GONE B=two", env={"GONE": 1})
    assert seen >= {"A=8(x3)", "B=two"}
    assert "GONE=1" not in seen


def test_a_host_bound_variable_is_copied_only_on_request(ssh_cluster):
    def visible(flags):
        command = ("sh", "-c", "echo ${CUDA_VISIBLE_DEVICES-none}")
        gpus = {"CUDA_VISIBLE_DEVICES": "5,2"}
        return ssh_cluster.head.ringrun(f"-H node1 {flags}", *command, env=gpus).check().answers

    assert visible("") == ["none"]
    assert visible("-x CUDA_VISIBLE_DEVICES") == ["5,2"]


def test_a_job_runs_despite_what_is_only_warned_of(local):
    local.write("tuning.yaml", "params:\n  cycle_time: 2\n")
    result = local.ringrun("-n 2 --gloo --max-np 2 --config-file tuning.yaml", "echo", "ran")
    assert result.check().answers == ["ran", "ran"]
    assert "--max-np has no effect" in result.messages
    assert "tuning.yaml:2" in result.messages
    assert "did you mean params.cycle_time_ms?" in result.messages
    assert "--gloo" not in result.messages


def test_flags_after_the_program_are_the_programs(local):
    result = local.ringrun("--dry-run --json -np=2", "prog", "-np", "3", "--help").check()
    assert len(json.loads(result.stdout)["ranks"]) == 2


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--verbsoe", "did you mean --verbose?"),
        ("-np two", "-np takes a whole number"),
        ("--host-discovery-script ./find", "exited with status 127"),
        ("--config-file absent.yaml", "No such file"),
    ],
)
def test_a_usage_error_starts_nothing(local, flags, cause):
    result = local.ringrun(flags, "touch", "ran").check(2)
    assert cause in result.stderr
    assert not result.stdout
    assert not (local.directory / "ran").exists()


def test_the_manual_and_the_help_name_the_same_flags_and_variables(local):
    def names(text):
        return set(re.findall(r"--(?:\[no-\])?[a-z][a-z-]*[a-z]|HOROVOD_[A-Z_]+", text))

    manual = (ROOT / "docs/command-line.md").read_text().splitlines()
    tables = "\n".join(line for line in manual if line.startswith(("|", "`--config-file")))
    assert names(tables) == names(local.ringrun("--help").check().stdout)
