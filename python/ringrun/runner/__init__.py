"""Starts a job from Python."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

Result = TypeVar("Result")
_Path = str | os.PathLike[str]

LAUNCHER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "bin", "ringrun")


def run(
    func: Callable[..., Result],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    num_proc: int | None = None,
    min_num_proc: int | None = None,
    max_num_proc: int | None = None,
    slots: int | None = None,
    reset_limit: int | None = None,
    cooldown_range: Sequence[int] | None = None,
    hosts: str | None = None,
    hostfile: _Path | None = None,
    host_discovery_script: _Path | None = None,
    start_timeout: float | None = None,
    ssh_port: int | None = None,
    ssh_identity_file: _Path | None = None,
    disable_cache: bool | None = None,
    output_filename: _Path | None = None,
    verbose: int | None = None,
    use_gloo: bool | None = None,
    use_mpi: bool | None = None,
    mpi_args: str | None = None,
    network_interface: str | None = None,
    network_interfaces: str | Iterable[str] | None = None,
    executable: _Path | None = None,
    np: int | None = None,
    min_np: int | None = None,
    max_np: int | None = None,
) -> list[Result]:
    """Calls `func(*args, **kwargs)` on every rank of a new job, and returns the results by rank.

    If a rank raises, the job ends and that exception is raised here, with the worker's traceback
    as its cause. The other arguments are the launcher's flags of the same names. `num_proc`
    defaults to 1, and `use_gloo`, `use_mpi` and `mpi_args` are not needed, and those for
    elastic jobs are refused.
    """
    from pathlib import Path

    from ringrun.runner.launch import launch  # Workers should not pay for its imports.

    elastic = (min_num_proc, max_num_proc, min_np, max_np, reset_limit, cooldown_range)
    if host_discovery_script is not None or any(value is not None for value in elastic):
        raise ValueError("run() cannot start an elastic job; use the ringrun command for that")
    if network_interfaces is not None and not isinstance(network_interfaces, str):
        network_interfaces = ",".join(network_interfaces)
    values = {
        "num-proc": next(count for count in (num_proc, np, 1) if count is not None),
        "slots-per-host": slots,
        "hosts": hosts,
        "hostfile": hostfile,
        "start-timeout": start_timeout,
        "ssh-port": ssh_port,
        "ssh-identity-file": ssh_identity_file,
        "output-filename": output_filename,
        "network-interfaces": network_interfaces or network_interface,
    }
    flags = [f"--{flag}={value}" for flag, value in values.items() if value is not None]
    flags += ["--disable-cache"] * bool(disable_cache) + ["--verbose"] * bool(verbose)
    logs = None if output_filename is None else Path(output_filename)
    return launch((func, args, kwargs or {}), flags, os.fspath(executable or sys.executable), logs)
