"""Starts a job from Python."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

Result = TypeVar("Result")
_Path = str | os.PathLike[str]

LAUNCHER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "bin", "ringrun")


def _first(*counts: int | None) -> int | None:
    return next((count for count in counts if count is not None), None)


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
    defaults to 1, and `use_gloo`, `use_mpi` and `mpi_args` are not needed.

    `min_num_proc` or `host_discovery_script` makes the job elastic. Its results are those of the
    ranks that it has at the end.
    """
    import shlex
    from pathlib import Path

    from ringrun.runner.launch import launch  # Workers should not pay for its imports.

    fewest = _first(min_num_proc, min_np)
    is_elastic = fewest is not None or host_discovery_script is not None
    if isinstance(host_discovery_script, os.PathLike):  # A string is a command for the shell.
        host_discovery_script = shlex.quote(os.path.abspath(host_discovery_script))
    if network_interfaces is not None and not isinstance(network_interfaces, str):
        network_interfaces = ",".join(network_interfaces)
    values = {
        "num-proc": _first(num_proc, np, fewest if is_elastic else 1),
        "min-np": fewest,
        "max-np": _first(max_num_proc, max_np),
        "reset-limit": reset_limit,
        "host-discovery-script": host_discovery_script,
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
    if cooldown_range is not None:
        flags += ["--blacklist-cooldown-range", *map(str, cooldown_range)]
    logs = None if output_filename is None else Path(output_filename)
    return launch((func, args, kwargs or {}), flags, os.fspath(executable or sys.executable), logs)
