"""The program that run() starts on every rank."""

import os
import pickle
import sys
import traceback

from ringrun.core import job
from ringrun.core.objects import broadcast_bytes, serialize
from ringrun.core.process_sets import global_process_set
from ringrun.runner import records


def _failure(error: BaseException) -> bytes:
    text = "".join(traceback.format_exception(error))
    try:
        pickled = serialize(error)
        pickle.loads(pickled)
    except Exception:  # Many exceptions cannot be rebuilt from their arguments.
        pickled = None
    return pickle.dumps((text, pickled))


def main(marker: str) -> int:
    channel = os.dup(sys.stdout.fileno())  # The function may redirect its output.
    job.init()
    rank = job.rank()
    task = broadcast_bytes(sys.stdin.buffer.read(), 0, "run", global_process_set)
    job.shutdown()

    try:
        search_path, call = pickle.loads(task)
        sys.path[:] = search_path + [entry for entry in sys.path if entry not in search_path]
        function, args, kwargs = pickle.loads(call)
        del task, call
        record, status = pickle.dumps((None, serialize(function(*args, **kwargs)))), 0
    except (Exception, SystemExit) as error:
        record, status = _failure(error), 1
    records.write(channel, marker, rank, record)
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv.pop()))
