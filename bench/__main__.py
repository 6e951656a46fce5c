"""Measures ringrun beside its peers, and prints the figures with the worst ratio first."""

import argparse
import sys
import time
from contextlib import closing
from fnmatch import fnmatchcase
from unittest import SkipTest

from bench import page, results
from bench.measure import Row
from bench.peers.launchers import ENVIRONMENT
from bench.rows import ROWS
from bench.tables import as_markdown
from tests.testbed import Machine, Sandbox


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description=__doc__,
        epilog=f"rows: {', '.join(ROWS)}",
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help="a name or pattern (default: all)")
    parser.add_argument("--rounds", type=int, default=5, help="scales each row's turns (5)")
    parser.add_argument("--resume", action="store_true", help="keep the rows that have figures")
    parser.add_argument("--publish", action="store_true", help=f"rewrite docs/{page.PAGE.name}")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    chosen = []
    for pattern in arguments.rows or ["*"]:
        matching = [name for name in ROWS if fnmatchcase(name, pattern)]
        if not matching:
            parser.error(f"there is no row {pattern!r}; choose from {', '.join(ROWS)}")
        chosen += matching
    arguments.rows = list(dict.fromkeys(chosen))
    return arguments


def run(name: str, row: Row, rounds: int) -> bool:
    print(f"{name} ... ", end="", file=sys.stderr, flush=True)
    began = time.monotonic()
    with closing(Sandbox()) as sandbox:
        sandbox.environment |= ENVIRONMENT
        try:
            results.save(name, list(row(Machine(sandbox), rounds)))
        except SkipTest as reason:
            print(f"skipped: {reason}", file=sys.stderr)
            return False
    print(f"{time.monotonic() - began:.0f} s", file=sys.stderr)
    return True


def main() -> None:
    arguments = parse_arguments()
    measured = [
        name
        for name in arguments.rows
        if (arguments.resume and results.has(name)) or run(name, ROWS[name], arguments.rounds)
    ]
    print(as_markdown(results.load(measured)), end="")
    if arguments.publish:
        if missing := [name for name in ROWS if not results.has(name)]:
            sys.exit(f"Nothing is published until these rows have run: {' '.join(missing)}")
        page.publish(results.load(ROWS))


main()
