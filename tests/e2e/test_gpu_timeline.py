"""GPU spans, NCCL's share of the traffic and NVTX ranges, with the stand-ins of tests/gpu/."""

import json

import pytest
from recordings import Timeline
from test_gpu import STAND_INS, with_gpus
from test_timeline import RECORD, worker

pytestmark = pytest.mark.skipif(not STAND_INS.exists(), reason="built without the CUDA toolkit")

PROFILER = {"NVTX_INJECTION64_PATH": STAND_INS / "libprofiler.so.1"}
SIZE = 3 << 18


@pytest.mark.parametrize(
    ("collective", "copies"), [("allreduce", 4), ("broadcast", 2), ("allgather", 2)]
)
def test_each_batch_has_its_span_on_the_gpu_and_its_computed_bytes(local, collective, copies):
    bench = ("ringrun-bench", "--device", "cuda", "-b", SIZE, "-e", SIZE, "--iters", 3)
    flags = f"-np 3 {RECORD} --traffic --summary-json s.json"
    result = local.ringrun(flags, *with_gpus(3), *bench, "--collective", collective).check()
    timeline = Timeline(local.directory / "t.json")
    calls = {
        (each.rank, each.args["id"]): each for each in timeline.operations if "gpu" in each.args
    }
    batches = {(each["rank"], each["args"]["id"]): each for each in timeline.others("gpu")}
    assert len(calls) >= 9
    assert calls.keys() == batches.keys()
    for key, call in calls.items():
        batch = batches[key]
        assert (batch["name"], batch["args"]["bytes"]) == (f"NCCL_{call.kind}", call.args["bytes"])
        assert batch["dur"] > 0
        assert batch["ts"] > call.start
        assert "LAUNCH" in [phase["name"] for phase in call.phases]

    traffic = json.loads((local.directory / "s.json").read_text())["traffic"]
    assert traffic["nccl"] == {"payload": copies * SIZE * len(calls) // 3, "computed": True}
    assert "NCCL (computed, not counted)" in result.messages


def test_every_operation_is_an_nvtx_range(local):
    script = "allreduce:1 submit:a:1 wait run:b:1 barrier"
    titles = ["ALLREDUCE", "ALLREDUCE a", "ALLREDUCE b", "BARRIER"]
    expected = ["domain ringrun"]
    for number, title in enumerate(titles, 1):
        expected += [f"start {number} {title}", f"end {number}"]
    result = local.ringrun("-np 2", *worker(script), env=PROFILER).check()
    assert list(result.by_rank().values()) == [expected] * 2

    declined = PROFILER | {"HOROVOD_DISABLE_NVTX_RANGES": 1}
    assert not local.run(*worker(script), env=declined).check().stdout
