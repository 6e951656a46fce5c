"""Includes point one way, in the order that docs/architecture.md gives."""

import re

from tests.testbed import ROOT

# From the bottom up. The parts on one line may use each other.
LAYERS = """
common/
cache/
collector/
rendezvous/
runtime/bytes runtime/errors runtime/group runtime/monitor runtime/failure
runtime/reduce/
runtime/signature runtime/mismatch
runtime/job runtime/transport/ runtime/trace/
runtime/collectives/
runtime/communicator
runtime/engine/
runtime/gpu/
runtime/api/
report/
launcher/process/
launcher/options/ launcher/hosts/
launcher/protocol launcher/variables
launcher/network/
launcher/adapters/
launcher/agent/
launcher/job/ launcher/elastic/
launcher/login/
launcher/output/
launcher/launcher launcher/dry_run
launcher/check/
launcher/mpirun/
launcher/nodes/
cmd/
""".strip().splitlines()


def layer_of(path):
    (number,) = (n for n, line in enumerate(LAYERS) if path.startswith(tuple(line.split())))
    return number


def test_no_file_includes_a_higher_layer():
    folders = {part.split("/")[0] for line in LAYERS for part in line.split()}
    includes = [
        (str(source.relative_to(ROOT)), header)
        for folder in folders
        for source in (ROOT / folder).rglob("*.[ch]pp")
        for header in re.findall(r'#include "(.*/.*)"', source.read_text())
        if (ROOT / header).exists()
    ]
    assert len(includes) > 1000
    assert [pair for pair in includes if layer_of(pair[1]) > layer_of(pair[0])] == []
    apart = ("runtime/", "report/")
    assert [p for p in includes if p[0].startswith("launcher/") and p[1].startswith(apart)] == []
