"""All that was seen of one job."""

from dataclasses import dataclass, field
from typing import NamedTuple

from .scenario import Fault, Scenario


class Entry(NamedTuple):
    """A line of the journal that tests/workers/campaign_worker.cpp keeps."""

    event: str
    pid: int
    host: str
    rank: int = 0
    size: int = 0
    step: int = 0


def parse_journal(text: str) -> list[Entry]:
    lines = (line.split() for line in text.split("\n")[:-1])
    return [Entry(event, int(pid), host, *map(int, rest)) for event, pid, host, *rest in lines]


@dataclass(frozen=True)
class Hit:
    """A fault that has found its target."""

    fault: Fault
    position: int  # How long the journal was just afterwards.
    pid: int | None = None
    rank: int | None = None  # The victim's, if it is a worker and its rank is certain.
    is_late: bool = False  # The job may have been over, so it is judged but not counted.


@dataclass
class Outcome:
    scenario: Scenario
    hits: list[Hit] = field(default_factory=list)
    status: int | None = None  # Negative for a signal, and None if the job had to be ended.
    messages: str = ""  # The launcher's own.
    causes: list[str] = field(default_factory=list)  # Of the summary's earlier generations.
    journal: list[Entry] = field(default_factory=list)
    leftovers: list[str] = field(default_factory=list)
    has_whole_logs: bool = True
    seconds: float = 0

    def entries(self, event: str, before: Hit | None = None) -> list[Entry]:
        journal = self.journal[: before.position] if before else self.journal
        return [entry for entry in journal if entry.event == event]

    def pids(self, event: str, before: Hit | None = None) -> set[int]:
        return {entry.pid for entry in self.entries(event, before)}

    @property
    def lost_hosts(self) -> set[str]:
        return {hit.fault.host for hit in self.hits if hit.fault.costs_host}

    @property
    def victims(self) -> set[int]:
        """The workers that were struck, or were on a host that was."""
        struck = {hit.pid for hit in self.hits if not hit.fault.is_harmless}
        starts = self.entries("start")
        return {each.pid for each in starts if each.pid in struck or each.host in self.lost_hosts}
