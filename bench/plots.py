"""Draws the speed-ups with gnuplot."""

import subprocess
from collections.abc import Sequence
from math import ceil
from pathlib import Path

from bench.figures import Race, Sweep

_COLUMNS = 4
_BLUE, _GREY, _RED = "'#1f66b0'", "'#888888'", "'#c0392b'"


def _draw(path: Path, width: int, height: int, commands: Sequence[str]) -> None:
    terminal = f"set terminal pngcairo size {width},{height} font 'sans,9' noenhanced"
    script = "\n".join((terminal, "unset key", "set border 3", "set tics nomirror", *commands))
    with path.open("wb") as file:
        subprocess.run(["gnuplot"], input=script.encode(), stdout=file, check=True)


def _label(race: Race) -> str:
    return f"{race.work.replace('`', '')} ({race.interface})"


def draw_races(races: Sequence[Race], path: Path) -> None:
    _draw(
        path,
        1100,
        70 + 17 * len(races),
        [
            "$races << END",
            *(f'"{_label(race)}" {race.speedup} {race.target}' for race in races),
            "END",
            "set logscale x; set xrange [0.5:*]; set xtics (0.5, 1, 2, 5, 10, 20, 50, 100, 500)",
            f"set yrange [{len(races)}:-1]; set grid xtics",
            "set xlabel 'Speed-up over the fastest peer; a cross marks the target'",
            "plot $races using 2:0:(1):2:($0-0.3):($0+0.3):ytic(1) with boxxyerror "
            f"fill solid linecolor {_BLUE}, '' using 3:0 with points pointtype 2 linecolor {_RED}",
        ],
    )


def draw_sweeps(sweeps: Sequence[Sweep], path: Path) -> None:
    rows = ceil(len(sweeps) / _COLUMNS)
    commands = [
        f"set multiplot layout {rows},{_COLUMNS} title "
        "'Speed-up over the fastest tuned MPI by size: ringrun in blue, the floor in grey'",
        "set logscale xy; set xrange [4:2**27]; set yrange [0.15:10]",
        "set ytics (0.25, 0.5, 1, 2, 4, 8)",
        "set xtics ('8 B' 8, '1 KiB' 2**10, '128 KiB' 2**17, '16 MiB' 2**24); set grid",
    ]
    for sweep in sweeps:
        curves = {_BLUE: sweep.ours} | ({_GREY: sweep.floor} if sweep.floor else {})
        styles = (f"'-' with linespoints pointtype 7 pointsize 0.5 linecolor {c}" for c in curves)
        commands += [f'set title "{sweep.work}"', f"plot 1 linecolor {_RED}, {', '.join(styles)}"]
        for times in curves.values():
            points = zip(sweep.sizes, sweep.speedups(times), strict=True)
            commands += [*(f"{size} {speedup}" for size, speedup in points), "e"]
    _draw(path, 320 * _COLUMNS, 30 + 180 * rows, [*commands, "unset multiplot"])
