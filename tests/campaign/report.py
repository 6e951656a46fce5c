"""Puts the records of trials into words."""

from collections import Counter
from collections.abc import Sequence

from .running import Record


def indictment(record: Record) -> str:
    lines = [*record["charges"], record["scenario"], *record["messages"].splitlines()]
    return "\n    ".join([f"seed {record['seed']}, status {record['status']}:", *lines])


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counts.most_common())


def summary(records: Sequence[Record]) -> str:
    """Only jobs that a fault has met count, though all are judged."""
    counted = [record for record in records if record["hits"]]
    hits = [hit for record in counted for hit in record["hits"]]
    guilty = [record["seed"] for record in records if record["charges"]]
    lines = [
        f"{len(counted)} jobs met {len(hits)} faults; {len(records) - len(counted)} more met none",
        "kinds: " + _listed(Counter(record["kind"] for record in counted)),
        "faults: " + _listed(Counter(f"{hit['action']} {hit['target']}" for hit in hits)),
        "moments: " + _listed(Counter(hit["moment"] for hit in hits)),
        "statuses: " + _listed(Counter(f"{record['status']}:" for record in counted)),
        f"longest job: {max((record['seconds'] for record in records), default=0)} s",
        f"{len(guilty)} broke a promise",
    ]
    lines[-1] += f": seeds {' '.join(map(str, guilty))}" if guilty else ""
    return "\n".join(lines)
