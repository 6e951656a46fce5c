"""How a worker's result reaches run(): in marked lines of its standard output.

That needs no shared file system and no further connection, and works wherever the launcher does.
"""

import os
import re
from binascii import a2b_base64, b2a_base64
from collections import defaultdict

# A pipe does not mix writes of up to 4,096 bytes with those of other threads.
_BYTES_PER_LINE = 3000


def write(descriptor: int, marker: str, rank: int, data: bytes) -> None:
    for start in range(0, len(data), _BYTES_PER_LINE):
        text = b2a_base64(data[start : start + _BYTES_PER_LINE])
        os.write(descriptor, f"{marker} {rank} ".encode() + text)


class Reader:
    def __init__(self, marker: str) -> None:
        self._marker = marker.encode() + b" "
        self.by_rank: dict[int, bytearray] = defaultdict(bytearray)

    def take(self, line: bytes) -> None:
        if record := line.partition(self._marker)[2]:
            rank, text = record.split()
            self.by_rank[int(rank)] += a2b_base64(text)

    def without_record(self, line: bytes) -> bytes:
        """What the program itself wrote, which may be a line that it left unfinished."""
        own, marker, _ = line.partition(self._marker)
        if not marker:
            return line
        return b"" if re.fullmatch(rb"[^<]*<stdout>:", own) else own + b"\n"
