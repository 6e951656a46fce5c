"""Tries every example in the README and the manual, and checks their flags and links.

A block's language says how it is tried; `text` is for output.
"""

import json
import re
import shlex
from pathlib import Path

import pytest

from tests.testbed import ROOT
from tests.testbed.environments import WITH_PACKAGE, python_in
from tests.testbed.machine import program
from tests.testbed.manual import PAGES, anchors_of, blocks_of, links_of, spans_of

LANGUAGES = {"sh", "console", "python", "c", "cpp", "yaml", "hostfile", "json", "text"}
BLOCKS = [block for page in PAGES for block in blocks_of(page)]

# Only these commands are run, so that no example can install or remove anything here.
RUN = ("ringrun ", "ringrun-report ", "exec ringrun ", "srun ", "export ")
NOT_RUN = {
    "scripts/": "these build, test or measure the whole project",
    "cmake --install ": "the tests of installing do it, into a folder of their own",
    "pip install ": "likewise",
}
# What stands in for the user's programs and for Slurm. Jobs that the test hosts lack the means
# for are only planned, with 8 for the number of GPUs.
STAND_INS = {
    "ringrun": """case "$*" in
      *" gpu "*) exec {ringrun} --dry-run "${{@/#gpu/8}}" ;;
      *gpu*|*cuda*|*--nnodes*|*--rsh*|*--mpi*) exec {ringrun} --dry-run "$@" ;;
      *) exec {ringrun} "$@" ;;
    esac""",
    "ringrun-bench": 'exec {bench} "$@" --max-bytes 8 --iters 1',
    "srun": 'until [ "$1" = ringrun ] || [ "$1" = env ]; do shift; done; exec "$@"',
    "python": "exec {bench} --max-bytes 8 --iters 1",
    "train": "exec python",
    "sweep": "exec python",
    "hosts.sh": "echo node1:4; echo node2:4",
}

# What the fragments on a page take for granted.
PYTHON_CONTEXT = {
    "pytorch.md": "scaler, loss = torch.amp.GradScaler('cpu'), model(batch).sum()",
    "timeline.md": "import ringrun as hvd\nhvd.init()\nstep = 100",
}
CPP_CONTEXT = """
#include <ringrun/elastic.hpp>
#include <ringrun/engine.hpp>
#include <vector>
struct State { void restore(); } state;
void synchronize(ringrun::Communicator&, State&);
bool train(ringrun::Communicator&, State&);
extern ringrun::Communicator world;
std::vector<float> gradient, weights;
std::vector<int> my_ids;
float* gradients;
struct CUstream_st* stream;
"""
C_CONTEXT = "#include <ringrun/ringrun.h>\n#include <signal.h>\n"

OTHER_PROGRAMS_FLAGS = {
    *("--bind-to", "--map-by"),  # mpirun
    *("--gpus-per-node", "--nodes", "--ntasks", "--ntasks-per-node", "--signal"),  # Slurm
    "--monitor-interval",  # torchrun
}


def blocks_in(*languages):
    return [block for block in BLOCKS if block.language in languages]


def commands_of(block):
    lines = map(str.strip, block.code.replace("\\\n", " ").splitlines())
    return [line for line in lines if line and not line.startswith("#")]


def test_every_block_is_tried():
    assert [str(block) for block in BLOCKS if block.language not in LANGUAGES] == []
    for block in blocks_in("sh"):
        for command in commands_of(block):
            bare = re.sub(r"^(sudo |\w+=\S* )+", "", command)
            is_known = command.startswith(RUN) or bare.startswith(tuple(NOT_RUN))
            assert is_known, f"{block} has a command that is in neither RUN nor NOT_RUN"
            if bare.startswith(("scripts/", "bench/")):
                assert (ROOT / bare.split()[0]).exists(), str(block)


def test_shell_examples(make_cluster):
    cluster = make_cluster(3)
    head = cluster.head
    for alias, host in {"a": "node1", "b": "node2"}.items():
        cluster.ssh.configure(alias, f"HostName {host}")
    real = {"ringrun": program("ringrun"), "bench": program("ringrun-bench")}
    for name, script in STAND_INS.items():
        head.write(name, f"#!/usr/bin/env bash\n{script.format(**real)}\n", 0o755)
    head.write("hosts", "node1:2\nnode2:2\n")
    head.write("train.py", "")
    path = {"PATH": f"{head.directory}:{head.sandbox.environment['PATH']}"}
    failed = []
    for block in blocks_in("sh"):
        script = "\n".join(line for line in commands_of(block) if line.startswith(RUN))
        if (result := head.run("bash", "-exc", script, env=path)).status != 0:
            failed.append(f"{block}: {result}")
    assert not failed, "\n".join(failed)


def test_commands_print_what_is_shown(local):
    for block in blocks_in("console"):
        command, shown = block.code.split("\n", 1)
        assert local.run(*shlex.split(command.removeprefix("$ "))).check().stdout == shown


def test_files_can_be_read(local):
    flags = {"yaml": "-np 2 --config-file example true", "hostfile": "--hostfile example true"}
    for block in blocks_in(*flags):
        local.write("example", block.code.replace("slots=gpu", "slots=8"))
        result = local.ringrun(f"--dry-run {flags[block.language]}")
        assert result.status == 0, f"{block}: {result}"
    for block in blocks_in("json"):
        json.loads(block.code)


def with_context(block):
    """A fragment, which imports nothing, also sees what the page's earlier blocks have made."""
    return (
        block.code
        if "import " in block.code
        else f"{PYTHON_CONTEXT[block.page.name]}\n{block.code}"
    )


def environment_for(code):
    needs = {"mxnet": "mxnet", "tensorflow": "tensorflow", "keras": "tensorflow", "torch": "torch"}
    return next((name for module, name in needs.items() if module in code), "numpy")


@pytest.mark.parametrize("environment", ["numpy", "torch", "tensorflow", "mxnet"])
def test_python_examples(local, environment):
    programs = [(str(block), with_context(block)) for block in blocks_in("python")]
    examples = [(place, code) for place, code in programs if environment_for(code) == environment]
    # One job for all of them, since importing a framework takes seconds.
    script = f"for place, code in {examples!r}: exec(compile(code, place, 'exec'))"
    command = python_in(environment), local.write("examples.py", script)
    result = local.ringrun("-np 2", *command, env=WITH_PACKAGE, timeout=240).check()
    assert examples
    if environment == "numpy":
        assert result.answers == ["[1.  0.5] ['rank 0', 'rank 1']\n[0, 10, 20]"] * 2


def as_source(block):
    """Puts a fragment's statements into a function."""
    name = f"example_{BLOCKS.index(block)}"
    if "int main(" in block.code:
        return f'#line {block.line} "{block.page}"\n' + block.code.replace("main(", f"{name}(")
    outside, inside = [], []
    for number, line in enumerate(block.code.splitlines(), block.line):
        part = outside if line.startswith(("#include", "static ")) else inside
        part.append(f'#line {number} "{block.page}"\n{line}')
    return "\n".join([*outside, f"int {name}(void) {{", *inside, "return 0; }\n"])


@pytest.mark.parametrize(
    ("language", "compiler", "context"),
    [("c", "cc -std=c11", C_CONTEXT), ("cpp", "c++ -std=c++20", CPP_CONTEXT)],
    ids=["c", "cpp"],
)
def test_c_and_cpp_examples_compile(local, language, compiler, context):
    cuda = Path("/usr/local/cuda/include")
    blocks = [each for each in blocks_in(language) if cuda.exists() or "<cuda_" not in each.code]
    source = local.write(f"examples.{language}", context + "".join(map(as_source, blocks)))
    flags = "-fsyntax-only", "-pedantic-errors", f"-I{ROOT / 'runtime/include'}", f"-isystem{cuda}"
    local.run(*compiler.split(), *flags, source, timeout=120).check()


def test_every_flag_exists(local):
    def flags(text):
        found = re.findall(r"(?<![\w=-])--(\[no-\])?([a-z][\w-]*\w)(?![\w-])", text)
        return {f"--{name}" for _, name in found} | {f"--no-{name}" for no, name in found if no}

    def is_accepted(flag):
        """Old and shortened spellings are not in the help."""
        return "unknown flag" not in local.ringrun(f"--dry-run {flag}", "true").stderr

    programs = "ringrun", "ringrun-report", "ringrun-bench"
    texts = [local.run(program(name), "--help").check().stdout for name in programs]
    scripts = [*ROOT.glob("scripts/*"), *ROOT.glob("bench/**/*.py")]
    of_programs = flags("\n".join(texts))
    of_scripts = flags("\n".join(path.read_text() for path in scripts if path.is_file()))
    unknown = []
    for page in PAGES:
        lines = [
            line for each in blocks_of(page) if each.language == "sh" for line in commands_of(each)
        ]
        for text in (*spans_of(page), *lines):
            if text.startswith(("-", "ringrun", "scripts/", "bench/")):
                own = flags(re.sub(r"'.*'", "", text)) - OTHER_PROGRAMS_FLAGS - of_programs
                own -= set() if text.startswith("ringrun") else of_scripts
                unknown += [f"{page.name}: {flag}" for flag in own if not is_accepted(flag)]
    assert unknown == []


def test_every_link_resolves():
    broken = []
    for page in PAGES:
        for link in (each for each in links_of(page) if "://" not in each):
            file, _, anchor = link.partition("#")
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []
