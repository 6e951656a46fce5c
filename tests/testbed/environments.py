"""The Python environments of tests/environments/, which scripts/environment installs."""

from pathlib import Path
from unittest import SkipTest

from .machine import ROOT


def python_in(environment: str) -> Path:
    """The interpreter of an environment. Skips the test if that is not installed."""
    prefix = ROOT / ".cache" / "envs" / environment
    if not (prefix / "installed").exists():
        raise SkipTest(f"needs `scripts/environment {environment}` or `scripts/test --all`")
    return prefix / "bin" / "python"
