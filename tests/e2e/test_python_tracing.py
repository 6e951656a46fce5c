"""Timelines, traffic and stacks from Python."""

import re

from recordings import Timeline
from test_hang_report import ask_until
from test_python import python

from tests.testbed.environments import WITH_PACKAGE, python_in


def test_timeline_and_traffic(local):
    code = """
        import numpy, pathlib
        rr.init()
        try:
            rr.start_timeline("none/t.json")
        except OSError as error:
            print(error)
        rr.start_timeline(pathlib.Path("t.json"))
        for step in range(3):
            rr.allreduce(numpy.ones((500, 3), "float32"), name='a"b')
            rr.mark_step()
        rr.stop_timeline()
        (sent,) = rr.traffic()
        print(sent.peer, sent.transport, sent.payload)
    """
    lines = local.ringrun("-np 2", *python(code), env=WITH_PACKAGE).check().by_rank()
    assert lines[0] == [
        "cannot create the timeline 'none/t.json': No such file or directory",
        "1 shm 18000",
    ]
    timeline = Timeline(local.directory / "t.json")
    assert [each.args["shape"] for each in timeline.of_rank(1)] == [[500, 3]] * 3
    assert all('a"b' in name for name in timeline.names(0))
    assert len(timeline.others("step")) == 4


def test_the_optimizer_marks_its_steps(local):
    code = """if True:
        import torch, ringrun.torch as hvd
        hvd.init()
        model = torch.nn.Linear(3, 1)
        optimizer = hvd.DistributedOptimizer(torch.optim.SGD(model.parameters(), lr=0.1))
        for step in range(4):
            optimizer.zero_grad()
            model(torch.ones(3)).backward()
            optimizer.step()
    """
    settings = WITH_PACKAGE | {"HOROVOD_TIMELINE": "t.json"}
    local.run(python_in("torch"), "-c", code, env=settings, timeout=60).check()
    steps = Timeline(local.directory / "t.json").others("step")
    assert [step["args"]["step"] for step in steps] == [1, 2, 3]


def test_stacks_come_whatever_a_rank_does_and_disturb_nothing(local):
    code = """
        import ctypes, os, select, signal, threading
        def spin():
            while not os.path.exists("go"): sum(range(1000))
        def wait_in_c(library):
            # Nothing retries this, so it fails if a signal interrupts it.
            events = (ctypes.c_int * 2)(os.open("pipe", os.O_RDWR), select.POLLIN)
            assert library.poll(events, 1, -1) == 1
        def hold_the_gil():
            wait_in_c(ctypes.PyDLL(None))
        def release_the_gil():
            threading.Thread(target=threading.Event().wait, daemon=True).start()
            wait_in_c(ctypes.CDLL(None))
        def arrive():
            pass
        signal.signal(signal.SIGRTMAX - 5, lambda *_: print("signalled"))
        rr.init()
        print("up")
        [spin, hold_the_gil, release_the_gil, arrive, arrive][rr.rank()]()
        rr.barrier()
        signal.raise_signal(signal.SIGRTMAX - 5)
    """
    local.sh("mkfifo pipe")
    job = local.launch("-np 5", *python(code), env=WITH_PACKAGE).wait_for("up", 5)
    report = ask_until(
        job,
        "ranks 3-4 have waited N s in barrier; ranks 0-2 have not arrived",
        r".* in spin",
        r".* in hold_the_gil",
        r"  another thread:",
    )
    groups = re.split(r"\n(?=\S)", "\n".join(report))[1:]
    functions = [re.findall(r'"<string>", line \d+ in (\S+)', group) for group in groups]
    assert [group.split(" on ")[0] for group in groups] == [
        "rank 0",
        "rank 1",
        "rank 2",
        "ranks 3-4",
    ]
    assert functions == [
        ["<module>", "spin"],
        ["<module>", "hold_the_gil", "wait_in_c"],
        ["<module>", "release_the_gil", "wait_in_c"],
        ["<module>"],
    ]
    local.sh("touch go; echo > pipe")
    assert job.wait().check().answers == ["up\nsignalled"] * 5
