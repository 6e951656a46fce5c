"""How a worker's result reaches run(): in marked lines of its standard output.

That needs no shared file system and no further connection, and works wherever the launcher does.
"""

import os
import pickle
import re
from binascii import a2b_base64, b2a_base64
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

# A pipe does not mix writes of up to 4,096 bytes with those of other threads.
_BYTES_PER_LINE = 3000


class Record(NamedTuple):
    rank: int  # The last that the worker had.
    traceback: str | None  # None if the function returned.
    pickled: bytes | None  # The result, or the exception if that can be rebuilt.


def write(descriptor: int, marker: str, worker: int, record: Record) -> None:
    data = pickle.dumps(record)
    for start in range(0, len(data), _BYTES_PER_LINE):
        text = b2a_base64(data[start : start + _BYTES_PER_LINE])
        os.write(descriptor, f"{marker} {worker} ".encode() + text)


class Reader:
    def __init__(self, marker: str) -> None:
        self._marker = marker.encode() + b" "
        self._by_worker: dict[int, bytearray] = defaultdict(bytearray)

    def take(self, line: bytes) -> None:
        if record := line.partition(self._marker)[2]:
            worker, text = record.split()
            self._by_worker[int(worker)] += a2b_base64(text)

    def pop_records(self) -> list[Record]:
        """The complete ones, in the order in which they began to arrive."""
        found = []
        for worker in list(self._by_worker):
            with suppress(EOFError, pickle.UnpicklingError):  # It died while it reported.
                found.append(pickle.loads(self._by_worker.pop(worker)))
        return found

    def without_record(self, line: bytes) -> bytes:
        """What the program itself wrote, which may be a line that it left unfinished."""
        own, marker, _ = line.partition(self._marker)
        if not marker:
            return line
        return b"" if re.fullmatch(rb"[^<]*<stdout>:", own) else own + b"\n"
