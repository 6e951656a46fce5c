"""Keeps each row's latest figures in the build folder, so that one row can be run again alone."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from typing import get_args

from bench.figures import Figure
from tests.testbed import BUILD

FOLDER = BUILD / "results"
_KINDS = {kind.__name__: kind for kind in get_args(Figure)}


def save(row: str, figures: list[Figure]) -> None:
    FOLDER.mkdir(exist_ok=True)
    records = [{"kind": type(each).__name__, **asdict(each)} for each in figures]
    (FOLDER / f"{row}.json").write_text(json.dumps(records, indent=1))


def has(row: str) -> bool:
    return (FOLDER / f"{row}.json").exists()


def load(rows: Iterable[str]) -> list[Figure]:
    files = (json.loads((FOLDER / f"{row}.json").read_text()) for row in rows)
    return [_KINDS[record.pop("kind")](**record) for records in files for record in records]
