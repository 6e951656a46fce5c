"""What a row of the benchmark can report."""

from dataclasses import dataclass
from statistics import geometric_mean


@dataclass(frozen=True)
class Race:
    """One piece of work beside the peers. Less is better."""

    work: str
    interface: str
    unit: str
    ours: float
    peers: dict[str, float]
    target: float = 1
    floor: float | None = None

    @property
    def best_peer(self) -> str:
        return min(self.peers, key=self.peers.__getitem__)

    @property
    def speedup(self) -> float:
        return self.peers[self.best_peer] / self.ours

    @property
    def floor_speedup(self) -> float | None:
        return None if self.floor is None else self.peers[self.best_peer] / self.floor


@dataclass(frozen=True)
class Sweep:
    """A race at each of several sizes. Each list has the microseconds by size."""

    work: str
    interface: str
    sizes: list[int]
    ours: list[float]
    best_peer: list[float]
    best_untuned_peer: list[float]
    target: float = 1
    floor: list[float] | None = None
    mean_from: int = 0  # The target is for the sizes from this one on.

    def speedups(self, times: list[float]) -> list[float]:
        return [peer / time for peer, time in zip(self.best_peer, times, strict=True)]

    def mean(self, values: list[float]) -> float:
        pairs = zip(self.sizes, values, strict=True)
        return geometric_mean(value for size, value in pairs if size >= self.mean_from)

    @property
    def speedup(self) -> float:
        return self.mean(self.speedups(self.ours))

    @property
    def untuned_speedup(self) -> float:
        return self.mean(self.best_untuned_peer) / self.mean(self.ours)

    @property
    def floor_speedup(self) -> float | None:
        return None if self.floor is None else self.mean(self.speedups(self.floor))


@dataclass(frozen=True)
class Reading:
    """A figure that is not set against a peer, and the most that it should be."""

    work: str
    value: float
    unit: str
    limit: float | None = None


@dataclass(frozen=True)
class Growth:
    """A job at its usual size, and at ten times that."""

    work: str
    milliseconds: list[float]
    peak_mib: list[float]


Figure = Race | Sweep | Reading | Growth
