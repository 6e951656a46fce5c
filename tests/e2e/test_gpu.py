"""Programs on GPUs under the real launcher, with the stand-ins of tests/gpu/ for CUDA."""

import json
import os
import signal

import pytest

from tests.testbed import BUILD, ROOT
from tests.testbed.environments import WITH_PACKAGE, python_in, suite

STAND_INS = BUILD / "tests" / "fake-gpu"
BENCH = ("ringrun-bench", "--device", "cuda", "-b", "8", "-e", "512K", "-f", "256")

pytestmark = pytest.mark.skipif(not STAND_INS.exists(), reason="built without the CUDA toolkit")


def with_gpus(count):
    return ("env", f"LD_LIBRARY_PATH={STAND_INS}", f"FAKE_CUDA_DEVICES={count}")


@pytest.mark.parametrize(
    "collective", ["allreduce", "broadcast", "allgather", "reducescatter", "alltoall", "adasum"]
)
def test_the_bench_checks_its_results_on_gpus(local, collective):
    dtype = "float16" if collective == "adasum" else "int16"
    options = ("--collective", collective, "--dtype", dtype, "--iters", "5", "--json")
    result = local.ringrun("-np 3", *with_gpus(3), *BENCH, *options).check()
    report = json.loads(result.by_rank()[0][0])
    assert (report["device"], report["ranks"]) == ("cuda", 3)
    assert len(report["results"]) == 3
    for row in report["results"]:
        assert {half["wrong"] for half in (row["in_place"], row["out_of_place"]) if half} == {0}


def test_the_comparison_with_a_copy_and_with_bare_nccl_runs(local):
    result = local.ringrun("-np 2", *with_gpus(2), str(BUILD / "bin" / "gpu_bench"), "1").check()
    lines = result.by_rank()[0]
    assert [line[:14].strip() for line in lines] == ["pack", "pack and scale", "allreduce"]
    assert "bare NCCL" in lines[2]


def test_python_on_gpu_arrays(local):
    flags, *command = suite("numpy", "test_gpu_arrays.py")
    local.ringrun(f"-np 3 {flags}", *with_gpus(3), *command).check()


def test_two_ranks_on_one_gpu_need_the_flag_that_the_error_names(local):
    refused = local.ringrun("-np 2", *with_gpus(1), *BENCH).check(1)
    assert "ranks 0 and 1 have chosen GPU 0" in refused.stderr
    assert "--share-gpu" in refused.stderr

    shared = local.ringrun("-np 2 --share-gpu", *with_gpus(1), *BENCH, "--iters", "5").check()
    assert "Every result was checked" in shared.stdout


def test_no_gpu_is_a_clear_error(local):
    result = local.ringrun("-np 2", *with_gpus(0), *BENCH).check(1)
    assert "no CUDA-capable device is detected" in result.stderr


def test_a_rank_killed_among_gpu_collectives_ends_the_job(local):
    job = local.launch("-np 3", *with_gpus(3), *BENCH, "--iters", "1000000000")
    job.wait_for("GPU memory")
    os.kill(job.workers(2)[0].pid, signal.SIGKILL)
    assert "rank 2" in job.wait().check(128 + signal.SIGKILL).messages
    job.wait_until_gone()


def test_each_generation_of_an_elastic_job_has_an_nccl_communicator_of_its_own(local):
    """The stand-in ends a rank that uses an ID twice, or a communicator after its abort."""
    command = *with_gpus(3), python_in("numpy"), ROOT / "tests/python/elastic_gpu.py"
    result = local.ringrun("-np 3 --min-np 3", *command, env=WITH_PACKAGE).check()
    sums = " ".join(str(3 * step + 3) for step in range(9))
    assert result.answers == [f"worker {number} {sums}" for number in (2, 3, 4)]
