"""The Python package without a framework: collectives, signals, exits, run() and installation."""

import os
import shutil
import signal
import subprocess
import textwrap

import pytest

from tests.testbed import ROOT
from tests.testbed.environments import WITH_PACKAGE, python_in, suite


def python(code):
    return python_in("numpy"), "-c", "import ringrun as rr\n" + textwrap.dedent(code)


def test_collectives(spread):
    spread(3, *suite("numpy", "test_arrays.py")).wait(60).check()


def test_alone_it_is_rank_0_of_1_and_imports_no_framework_or_launcher(local):
    code = """
        import sys
        rr.init()
        heavy = {"torch", "subprocess", "cloudpickle"}
        print(rr.size(), rr.allreduce([2.5]), heavy & {*sys.modules})
    """
    assert local.run(*python(code), env=WITH_PACKAGE).check().stdout == "1 [2.5] set()\n"


@pytest.mark.parametrize(
    "wait",
    ["rr.allreduce(1)", "rr.synchronize(rr.allreduce_async(1))", "rr.barrier()", "rr.join()"],
)
def test_ctrl_c_interrupts_a_wait(local, wait):
    code = f"""
        import signal, threading, time
        rr.init()
        rr.barrier()
        if rr.rank() == 1:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            print("ready")
            time.sleep(100)
        # This prints only if the wait lets other threads run.
        threading.Timer(0.2, print, ["ready"]).start()
        try:
            {wait}
        except KeyboardInterrupt:
            print("interrupted")
    """
    job = local.launch("-np 2", *python(code), env=WITH_PACKAGE).wait_for("ready", 2)
    job.signal(signal.SIGINT)
    job.wait_for("[0]<stdout>:interrupted")


def test_a_handler_that_returns_lets_the_wait_go_on(local):
    code = """
        import pathlib, signal, time
        def handler(*_):
            try:
                rr.allreduce(1, name="nested")
            except RuntimeError as error:
                print(error)
            pathlib.Path("handled").touch()
        rr.init()
        if rr.rank() == 0:
            signal.signal(signal.SIGALRM, handler)
            signal.setitimer(signal.ITIMER_REAL, 0.5)
        while rr.rank() == 1 and not pathlib.Path("handled").exists():
            time.sleep(0.01)
        print(rr.allreduce(1, op=rr.Sum))
    """
    first, second = local.ringrun("-np 2", *python(code), env=WITH_PACKAGE).check().answers
    assert first.startswith("a signal handler cannot wait for a collective")
    assert (first[-2:], second) == ("\n2", "2")


@pytest.mark.parametrize(
    "last_act",
    [
        "raise KeyError('the cause')",
        "handle = rr.allreduce_async(1, name='never'); raise KeyError('the cause')",
        "threading.Thread(target=rr.allreduce, args=[1, True, 'never'], daemon=True).start(); "
        "time.sleep(0.1); raise KeyError('the cause')",
        "signal.signal(signal.SIGALRM, lambda *_: rr.shutdown() or {}['the cause']); "
        "signal.setitimer(signal.ITIMER_REAL, 0.1); rr.allreduce(1, name='never')",
    ],
    ids=["idle", "pending", "waiting thread", "shutdown in a handler"],
)
def test_the_rank_that_raises_is_the_cause(local, last_act):
    code = f"""
        import signal, threading, time
        threading.excepthook = lambda _: None
        rr.init()
        if rr.rank() == 1:
            {last_act}
        rr.allreduce(1)
    """
    result = local.ringrun("-np 3", *python(code), env=WITH_PACKAGE).check(1)
    assert "KeyError: 'the cause'" in result.messages
    assert result.messages.splitlines()[-1].startswith("ringrun: rank 1 on localhost exited")


def test_run_returns_results_by_rank_and_relays_output(ssh_cluster):
    code = """
        import numpy
        data = numpy.arange(1_000_000)
        def work(factor, *, text):
            assert not rr.is_initialized()
            rr.init()
            print(text, end="")
            return rr.cross_rank(), rr.allreduce(data, op=rr.Sum) * factor
        results = rr.run(work, [5], {"text": "hi"}, 3, hosts="node1:2,node2", output_filename="out")
        print([(host, bool((sums == data * 15).all())) for host, sums in results])
    """
    head = ssh_cluster.head
    *lines, last = head.run(*python(code), env=WITH_PACKAGE).check().stdout.splitlines()
    assert sorted(lines) == [f"[{rank}]<stdout>:hi" for rank in range(3)]
    assert last.count("True") == 3
    assert (head.directory / "out/rank.2/stdout").read_text() == "[2]<stdout>:hi\n"


def test_run_finds_the_callers_modules(local):
    local.write("project/helper.py", "def work(): return 7")
    script = local.write(
        "project/main.py", "import helper, ringrun; print(ringrun.run(helper.work))"
    )
    assert local.run(python_in("numpy"), script, env=WITH_PACKAGE).check().stdout == "[7]\n"


@pytest.mark.parametrize(
    ("failure", "expected"),
    [
        ("raise Mine('bad')", ["rank 1 on localhost", "in work", "caught bad"]),
        ("raise Odd(1, 2)", ["in work", "JobError: rank 1 on localhost raised", "Odd: odd"]),
        ("sys.exit(3)", ["JobError: rank 1 on localhost raised SystemExit: 3"]),
        ("os.kill(os.getpid(), 9)", ["JobError: rank 1 on localhost was killed"]),
        ("rr.barrier(); os._exit(0)", ["JobError: rank 1 exited without returning"]),
        ("rr.barrier(); return threading.Lock()", ["TypeError: cannot pickle"]),
    ],
)
def test_run_raises_the_root_cause(local, failure, expected):
    code = f"""
        import os, sys, threading
        class Mine(Exception): pass
        class Odd(Exception):
            def __init__(self, one, two): super().__init__("odd")
        def work():
            rr.init()
            if rr.rank() == 1:
                {failure}
            rr.barrier()
        try:
            rr.run(work, np=3)
        except Mine as error:
            sys.exit(f"{{error.__cause__}} caught {{error}}")
    """
    stderr = local.run(*python(code), env=WITH_PACKAGE).check(1).stderr
    for text in expected:
        assert text in stderr


def test_run_refuses_bad_options(local):
    result = local.run(*python("rr.run(print, np=3, hosts='localhost:2')"), env=WITH_PACKAGE)
    assert "slots" in result.check(1).stderr.partition("\nValueError: ")[2]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_run_leaves_nothing_when_its_caller_ends(local, number):
    code = "import time; rr.run(lambda: print('up') or time.sleep(100), np=2)"
    job = local.start(*python(code), env=WITH_PACKAGE).wait_for("up", 2)
    job.signal(number)
    job.wait_until_gone()


def test_pip_installs_the_command_the_package_and_the_alias(local, tmp_path, monkeypatch):
    # Outside the sandbox, which would hide the user's package index and compiler cache.
    monkeypatch.chdir(ROOT)
    alias = shutil.copytree(ROOT / "python/alias", tmp_path / "alias")
    prefix = tmp_path / "venv"
    subprocess.run([python_in("numpy"), "-m", "venv", "--without-pip", prefix], check=True)
    pip = [
        python_in("numpy"),
        "-m",
        "pip",
        "--python",
        prefix,
        "install",
        "--quiet",
        "--no-compile",
    ]
    for name, compiler in {"CC": "cc", "CXX": "c++"}.items():
        # The names that CMake chooses by itself, so that ccache serves what is built already.
        monkeypatch.setenv(name, os.environ.get(name, compiler))
    # As on a machine without CUDA, since ccache cannot serve the kernel.
    monkeypatch.setenv("CMAKE_ARGS", "-DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON")
    subprocess.run([*pip, "--config-settings=build-dir=build-wheel", ".", alias], check=True)

    code = """if True:
        import horovod, ringrun
        ringrun.init()
        print(ringrun.allreduce(1, op=ringrun.Sum), horovod.run(lambda: 5), ringrun.__file__)
    """
    command = prefix / "bin/horovodrun", "-np", 2, prefix / "bin/python", "-c", code
    local.run(prefix / "bin/ringrun-report", "--version").check()
    for answer in local.run(*command, env={"PATH": os.defpath}).check().answers:
        assert answer.startswith(f"2 [5] {prefix}/")
