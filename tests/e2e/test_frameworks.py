"""ringrun.tensorflow, ringrun.keras and ringrun.mxnet, with the real frameworks."""

import pytest

from tests.testbed import ROOT
from tests.testbed.environments import WITH_ALIAS, python_in, suite

PATIENCE = 240
TENSORFLOW = ("test_tensorflow_collectives.py", "test_tensorflow_training.py")
KERAS = ("test_keras_optimizer.py", "test_keras_callbacks.py", "test_keras_elastic.py")


def test_tensorflow_and_keras_on_one_thread(local):
    flags, *command = suite("tensorflow", *TENSORFLOW, *KERAS)
    flags += " -x TF_NUM_INTEROP_THREADS=1"
    local.ringrun(f"-np 2 {flags}", *command, timeout=PATIENCE).check()


def test_tensorflow_on_two_hosts_and_many_threads(cluster):
    flags, *command = suite("tensorflow", *TENSORFLOW)
    flags += " -x TF_NUM_INTEROP_THREADS=4"
    cluster.head.ringrun(f"-H node1:2,node2 {flags}", *command, timeout=PATIENCE).check()


def test_keras_on_pytorch(local):
    flags, *command = suite("torch", *KERAS)
    local.ringrun(f"-np 2 -x KERAS_BACKEND=torch {flags}", *command, timeout=PATIENCE).check()


def test_mxnet(local):
    flags, *command = suite("mxnet", "test_mxnet_training.py")
    local.ringrun(f"-np 3 {flags}", *command, timeout=PATIENCE).check()


@pytest.mark.parametrize(
    ("example", "environment", "alias"),
    [
        ("tensorflow", "tensorflow", "horovod.tensorflow"),
        ("keras", "tensorflow", "horovod.tensorflow.keras"),
        ("keras", "torch", "horovod.keras"),
        ("mxnet", "mxnet", "horovod.mxnet"),
    ],
)
def test_an_example_learns_the_same_weights_on_one_rank_and_two(local, example, environment, alias):
    python, original = python_in(environment), ROOT / f"examples/digits_{example}.py"
    renamed = local.write("digits.py", original.read_text().replace(f"ringrun.{example}", alias))
    variables = {**WITH_ALIAS, "OMP_NUM_THREADS": "1", "KERAS_BACKEND": environment}
    jobs = [
        local.launch(f"-np {ranks} --no-prefix", python, script, f"--save={ranks}", env=variables)
        for ranks, script in ((1, original), (2, renamed))
    ]
    alone, together = (job.wait(PATIENCE).check().stdout for job in jobs)
    assert float(alone.split()[-1]) > 0.85
    assert together == alone
    compare = """if True:
        import numpy as np
        alone, together = np.load("1.npz"), np.load("2.npz")
        assert len(alone) >= 4
        for name in alone:
            np.testing.assert_allclose(together[name], alone[name], rtol=0, atol=1e-5)
    """
    local.run(python, "-c", compare).check()


def test_an_environment_for_an_older_python_is_skipped(local):
    for name in "environment", "packages.sh":
        local.write(f"scripts/{name}", (ROOT / "scripts" / name).read_text(), 0o755)
    # Without root, Python comes from these.
    (local.directory / ".cache").mkdir()
    for name in "environment.yml", ".cache/conda":
        (local.directory / name).symlink_to(ROOT / name)
    local.write("tests/environments/retired.txt", "# Newest Python: 3.9\n")
    result = local.run("scripts/environment", "retired").check()
    assert "need Python 3.9 or older" in result.stderr
    assert not (local.directory / ".cache" / "envs").exists()
