"""Writes figures as Markdown tables, the worst ratio first."""

from collections.abc import Iterable, Sequence
from math import floor, log10
from typing import TypeVar

from bench.figures import Figure, Growth, Race, Reading, Sweep

Contest = TypeVar("Contest", Race, Sweep)


def worst_first(figures: Iterable[Figure], kind: type[Contest]) -> list[Contest]:
    return sorted((each for each in figures if isinstance(each, kind)), key=lambda c: c.speedup)


def size_text(size: int) -> str:
    base, units = (1024, ("KiB", "MiB")) if size.bit_count() == 1 else (1000, ("kB", "MB"))
    for power in (2, 1):
        if size >= base**power:
            return f"{size / base**power:.3g} {units[power - 1]}"
    return f"{size} B"


def number(value: float) -> str:
    """With three significant digits, but all of those before the point."""
    if value == int(value):
        return f"{value:,.0f}"
    return f"{value:,.{max(0, 2 - floor(log10(abs(value))))}f}"


def _ratio(value: float | None) -> str:
    return "" if value is None else f"{value:.{1 if value >= 10 else 2}f}x"


def _verdict(contest: Race | Sweep) -> tuple[str, ...]:
    missed = ", **missed**" if contest.speedup < contest.target else ""
    return _ratio(contest.speedup), _ratio(contest.floor_speedup), f"{contest.target:g}x{missed}"


def _race(race: Race) -> tuple[str, ...]:
    peers = sorted(race.peers.items(), key=lambda pair: pair[1])
    others = "; ".join(f"{name} {number(value)}" for name, value in peers)
    return race.work, race.interface, f"{number(race.ours)} {race.unit}", others, *_verdict(race)


def _sweep(sweep: Sweep) -> tuple[str, ...]:
    ends = (f"{number(sweep.ours[end])} at {size_text(sweep.sizes[end])}" for end in (0, -1))
    worst, size = min(zip(sweep.speedups(sweep.ours), sweep.sizes, strict=True))
    return (
        sweep.work + (f" (mean from {size_text(sweep.mean_from)})" if sweep.mean_from else ""),
        sweep.interface,
        "; ".join(ends),
        f"{_ratio(worst)} at {size_text(size)}",
        _ratio(sweep.untuned_speedup),
        *_verdict(sweep),
    )


def _reading(reading: Reading) -> tuple[str, ...]:
    def with_unit(value: float) -> str:
        return f"{number(value)}{'' if reading.unit in ('x', '%') else ' '}{reading.unit}"

    if reading.limit is None:
        return reading.work, with_unit(reading.value), ""
    missed = ", **missed**" if reading.value > reading.limit else ""
    return reading.work, with_unit(reading.value), with_unit(reading.limit) + missed


def _growth(growth: Growth) -> tuple[str, ...]:
    cells = [growth.work]
    for usual, tenfold in (growth.milliseconds, growth.peak_mib):
        missed = ", **missed**" if tenfold > 10 * usual else ""
        cells += [f"{number(usual)}, {number(tenfold)}", _ratio(tenfold / usual) + missed]
    return tuple(cells)


def _table(title: str, heads: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = (f"| {' | '.join(cells)} |" for cells in (heads, ["---"] * len(heads), *rows))
    return f"### {title}\n\n" + "\n".join(lines) + "\n\n" if rows else ""


def as_markdown(figures: Sequence[Figure]) -> str:
    verdict = "Speed-up", "Floor's", "Target"
    return "".join(
        (
            _table(
                "Beside the peers",
                ("Work", "Interface", "ringrun", "Peers", *verdict),
                [_race(each) for each in worst_first(figures, Race)],
            ),
            _table(
                "Collectives beside MPI",
                ("Work", "Interface", "ringrun, µs", "Worst size", "Over untuned", *verdict),
                [_sweep(each) for each in worst_first(figures, Sweep)],
            ),
            _table(
                "Other figures",
                ("Work", "Measured", "At most"),
                [_reading(each) for each in figures if isinstance(each, Reading)],
            ),
            _table(
                "At ten times the size",
                ("Work", "ms", "Growth", "Peak MiB", "Growth"),
                [_growth(each) for each in figures if isinstance(each, Growth)],
            ),
        )
    )
