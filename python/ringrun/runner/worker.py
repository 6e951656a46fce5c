"""The program that run() starts on every rank."""

import os
import pickle
import sys
import traceback
from typing import Any

from ringrun.core import job
from ringrun.core.arrays import arrays
from ringrun.core.objects import broadcast_bytes, serialize
from ringrun.core.process_sets import global_process_set
from ringrun.exceptions import AbortedError
from ringrun.runner import records


class _Task:
    """Reaches the first rank 0 on its stdin, and every other worker from one that has it."""

    def __init__(self) -> None:
        self.rank = job.rank()
        self._data = sys.stdin.buffer.read()

    def share(self) -> None:
        self.rank = job.rank()
        has_it = arrays.allgather([bool(self._data)], name="run.holders")
        if not has_it.any():
            global_process_set.communicator().abandon("no worker that has the function is left")
            sys.exit(1)
        if not has_it.all():
            root = int(has_it.argmax())
            self._data = bytes(broadcast_bytes(self._data, root, "run", global_process_set))

    def load(self, keep: bool) -> Any:
        search_path, call = pickle.loads(self._data)
        if not keep:
            self._data = b""
        sys.path[:] = search_path + [entry for entry in sys.path if entry not in search_path]
        return pickle.loads(call)


def _pickled(error: BaseException) -> bytes | None:
    try:
        pickled = serialize(error)
        pickle.loads(pickled)
    except Exception:  # Many exceptions cannot be rebuilt from their arguments.
        return None
    return pickled


def main(marker: str) -> int:
    channel = os.dup(sys.stdout.fileno())  # The function may redirect its output.
    job.init()
    is_elastic = job.is_elastic()
    worker = int(os.environ["RINGRUN_WORKER"]) if is_elastic else job.rank()
    task = _Task()
    job.greetings.append(task.share)
    try:
        task.share()
    except AbortedError:
        if not is_elastic:
            raise
        if not job.rejoin():
            return 0
    if not is_elastic:  # There, leaving would count as a failure.
        job.shutdown()

    pickled: bytes | None
    try:
        function, args, kwargs = task.load(keep=is_elastic)
        text, pickled = None, serialize(function(*args, **kwargs))
    except (Exception, SystemExit) as error:
        if is_elastic and isinstance(error, SystemExit) and not error.code:
            return 0  # As elastic.run() does where the job has no place for it.
        text, pickled = "".join(traceback.format_exception(error)), _pickled(error)
        if is_elastic:  # The job may go on, and run() then raises nothing.
            sys.stderr.write(text)
    records.write(channel, marker, worker, records.Record(task.rank, text, pickled))
    return 0 if text is None else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv.pop()))
