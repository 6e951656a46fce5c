"""The Python environments of tests/environments/, which scripts/environment installs."""

from pathlib import Path
from unittest import SkipTest

from .machine import BUILD, ROOT

# Variables that make the built package importable: by its own name, and as `horovod` too.
WITH_PACKAGE = {"PYTHONPATH": str(BUILD / "python")}
WITH_ALIAS = {"PYTHONPATH": f"{BUILD / 'python'}:{ROOT / 'python' / 'alias'}"}


def python_in(environment: str) -> Path:
    """The interpreter of an environment. Skips the test if that is not installed."""
    prefix = ROOT / ".cache" / "envs" / environment
    if not (prefix / "installed").exists():
        raise SkipTest(f"needs `scripts/environment {environment}` or `scripts/test --all`")
    return prefix / "bin" / "python"


def suite(environment: str, *files: str) -> tuple[object, ...]:
    """The launcher's flags and the command that run files of tests/python/ on every rank."""
    flags = f"-x PYTHONPATH={WITH_PACKAGE['PYTHONPATH']} -x OMP_NUM_THREADS=1 --grace-period 1"
    paths = (ROOT / "tests" / "python" / name for name in files)
    # After a failure on one rank, the others may wait for it for ever.
    options = ("--exitfirst", "--quiet", "-p", "no:cacheprovider")
    return flags, python_in(environment), "-m", "pytest", *options, *paths
