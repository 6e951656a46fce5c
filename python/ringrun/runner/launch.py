"""Runs the launcher for run(), and turns its outcome into results or an exception."""

import json
import pickle
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TextIO

from ringrun import _native
from ringrun.core.objects import serialize
from ringrun.exceptions import JobError
from ringrun.runner import LAUNCHER, records

_RAISED, _USAGE_ERROR = 1, 2


class RemoteTraceback(Exception):
    """The cause of an exception that is raised again, with its traceback on the worker."""


def launch(call: object, flags: list[str], python: str, logs: Path | None) -> list[Any]:
    marker = secrets.token_hex(16)
    reader = records.Reader(marker)
    messages: list[bytes] = []

    def on_stdout(line: bytes) -> bytes:
        reader.take(line)
        return reader.without_record(line)

    def on_stderr(line: bytes) -> bytes:
        if line.startswith(b"ringrun: "):
            messages[:] = [line]
        return line

    with tempfile.NamedTemporaryFile() as summary, tempfile.TemporaryFile() as task:
        pickle.dump((sys.path, serialize(call)), task)
        task.seek(0)
        command = [LAUNCHER, *flags, "--stdin", f"--summary-json={summary.name}"]
        command += ["--", python, "-m", "ringrun.runner.worker", marker]
        status = _supervise(command, task, on_stdout, on_stderr)
        outcome = json.loads(Path(summary.name).read_bytes() or "{}")
    if logs is not None:
        _remove_records(logs, reader)

    reports = reader.pop_records()
    if status == 0:
        return _results(reports, range(len(outcome["ranks"])))
    cause = outcome.get("root_cause") or {}
    message = cause.get("message") or b"".join(messages).decode(errors="replace").strip()
    if status == _USAGE_ERROR and not cause:
        raise ValueError(message)
    raise _error(cause, message, reports if status == _RAISED else [])


def _supervise(
    command: list[str],
    stdin: Any,
    on_stdout: Callable[[bytes], bytes],
    on_stderr: Callable[[bytes], bytes],
) -> int:
    pipe = subprocess.PIPE
    with (
        subprocess.Popen(
            command, stdin=stdin, stdout=pipe, stderr=pipe, preexec_fn=_native.end_with_parent
        ) as launcher,
        ThreadPoolExecutor(2) as pool,
    ):
        try:
            relays = [
                pool.submit(_relay, launcher.stdout, on_stdout, sys.stdout),
                pool.submit(_relay, launcher.stderr, on_stderr, sys.stderr),
            ]
            for relay in relays:
                relay.result()
            return launcher.wait()
        finally:
            launcher.terminate()


def _relay(source: Any, inspect: Callable[[bytes], bytes], target: TextIO) -> None:
    """Through sys.stdout and sys.stderr, which in a notebook are not the process's own."""
    with source:
        for line in source:
            if shown := inspect(line):
                print(shown.decode(errors="replace"), end="", file=target, flush=True)


def _remove_records(logs: Path, reader: records.Reader) -> None:
    for log in logs.glob("rank.*/stdout"):
        cleaned = log.with_suffix(".new")
        with log.open("rb") as lines, cleaned.open("wb") as output:
            output.writelines(map(reader.without_record, lines))
        cleaned.replace(log)


def _results(reports: list[records.Record], ranks: range) -> list[Any]:
    results = {rank: pickled for rank, text, pickled in reports if text is None and pickled}
    reports.clear()  # So that each pickle is freed once it has been read.
    if silent := [rank for rank in ranks if rank not in results]:
        raise JobError(f"rank {silent[0]} exited without returning from the function")
    return [pickle.loads(results.pop(rank)) for rank in ranks]


def _error(cause: dict[str, Any], message: str, reports: list[records.Record]) -> BaseException:
    if cause.get("kind") != "rank_failed":
        return JobError(message)
    # In an elastic job, several workers may have failed with this rank.
    failures = [
        (text, pickled) for rank, text, pickled in reports if text and rank == cause["rank"]
    ]
    if not failures:
        return JobError("\n".join([message, *cause["last_stderr"]]))
    text, pickled = failures[-1]
    error = None if pickled is None else pickle.loads(pickled)
    place = f"rank {cause['rank']} on {cause['host']}"
    if not isinstance(error, Exception):  # A worker's sys.exit() must not end the caller.
        error = JobError(f"{place} raised {text.splitlines()[-1]}")
    error.__cause__ = RemoteTraceback(f"{place}\n\n{text}")
    return error
