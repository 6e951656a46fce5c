"""Every row of the benchmark, by the name that selects it."""

from bench.measure import Row
from bench.rows import (
    arrays,
    collectives,
    engine,
    growth,
    keras,
    launch,
    programs,
    pytorch,
    recovery,
    report,
    timeline,
)

_AREAS: dict[str, dict[str, Row]] = {
    "launch": launch.ROWS,
    "programs": programs.ROWS,
    "recovery": recovery.ROWS,
    "collectives": collectives.ROWS,
    "engine": engine.ROWS,
    "arrays": arrays.ROWS,
    "pytorch": pytorch.ROWS,
    "keras": keras.ROWS,
    "timeline": timeline.ROWS,
    "report": report.ROWS,
    "growth": growth.ROWS,
}

ROWS = {f"{area}.{name}": row for area, rows in _AREAS.items() for name, row in rows.items()}
