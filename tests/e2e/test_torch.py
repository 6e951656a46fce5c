"""ringrun.torch with the real PyTorch, and beside the real Horovod."""

import json
import re

import pytest

from tests.testbed import ROOT
from tests.testbed.environments import WITH_ALIAS, python_in, suite

PATIENCE = 240
ENVIRONMENT = {**WITH_ALIAS, "OMP_NUM_THREADS": "1"}
FILES = sorted(path.name for path in ROOT.glob("tests/python/test_torch_*.py"))


def test_on_one_host(local):
    flags, *command = suite("torch", *FILES)
    local.ringrun(f"-np 2 {flags}", *command, timeout=PATIENCE).check()


def test_on_two_hosts(cluster):
    flags, *command = suite("torch", *FILES)
    cluster.head.ringrun(f"-H node1:2,node2 {flags}", *command, timeout=PATIENCE).check()


def under_ringrun(machine, ranks, *arguments):
    command = f"-np {ranks} --no-prefix", python_in("torch"), *arguments
    return machine.ringrun(*command, env=ENVIRONMENT, timeout=PATIENCE).check().stdout


def under_horovod(machine, ranks, *arguments):
    python = python_in("horovod")
    command = python.with_name("mpirun"), "-np", ranks, python, *arguments
    return machine.run(*command, env={"OMP_NUM_THREADS": "1"}, timeout=PATIENCE).check().stdout


def test_the_example_learns_the_same_weights_on_any_ranks_and_under_horovod(local):
    source = (ROOT / "examples/digits.py").read_text()
    script = local.write("digits.py", source.replace("import ringrun.", "import horovod."))
    outputs = [
        under_ringrun(local, 1, ROOT / "examples/digits.py", "--save=1.pt"),
        under_ringrun(local, 2, script, "--save=2.pt"),
        under_ringrun(local, 4, ROOT / "examples/digits.py", "--save=4.pt"),
        under_horovod(local, 2, script, "--save=horovod.pt"),
    ]
    assert float(outputs[0].split()[-1]) > 0.85
    assert len(set(outputs)) == 1
    compare = """if True:
        import torch
        for other in "2.pt", "4.pt", "horovod.pt":
            torch.testing.assert_close(torch.load(other), torch.load("1.pt"), rtol=0, atol=1e-5)
    """
    local.run(python_in("torch"), "-c", compare, timeout=PATIENCE).check()


def test_results_errors_and_signatures_are_horovods(local):
    def parsed(text):
        return json.loads(text, parse_float=lambda number: pytest.approx(float(number), 1e-9))

    script = ROOT / "tests/python/horovod_script.py"
    theirs = parsed(under_horovod(local, 2, script))
    ours = json.loads(under_ringrun(local, 2, script))
    for our_rank, their_rank in zip(ours["results"], theirs["results"], strict=True):
        assert our_rank == their_rank
    del theirs["parameters"]["check_extension"]
    for name, parameters in theirs["parameters"].items():
        if not re.search("_built|_enabled|_supported", name) and "args" not in parameters:
            assert ours["parameters"][name][: len(parameters)] == parameters, name
    assert theirs["parameters"].keys() <= ours["parameters"].keys()
