"""The man page in man, and the completions at the prompt of a real bash and zsh."""

import re
import shutil
from pathlib import Path

import pytest

from tests.e2e.terminal import PROMPT, Terminal
from tests.testbed import BUILD, wait_until
from tests.testbed.machine import find_tool

MANUAL = BUILD / "cmd" / "manual"
BASH_COMPLETION = Path("/usr/share/bash-completion/bash_completion")

# In each shell, Ctrl-T adds the line to a file and clears it, and `other` completes to "own-word".
SETUP = {
    "bash": f"""
        PS1='{PROMPT}'
        source {BASH_COMPLETION}
        complete -W own-word other
        bind -x '"\\C-t": echo "$READLINE_LINE" >>lines; READLINE_LINE='
        bind 'set completion-query-items 0' 'set page-completions off'""",
    "zsh": """
        fpath=($HOME/completions $fpath)
        autoload compinit && compinit -D -u
        compdef 'compadd own-word' other
        record() { print -r -- $BUFFER >>lines; BUFFER= }
        zle -N record && bindkey -e '^T' record
        LISTMAX=1000""",
}
START = {"bash": "bash --rcfile ~/setup", "zsh": "zsh -d"}

# What is typed after "ringrun ", and what Tab makes of it.
COMPLETIONS = {
    "--dry": "--dry-run",
    "--no-autot": "--no-autotune",
    "--hostfile mach": "--hostfile machines",
    "--hostfile=mach": "--hostfile=machines",
    "--hostfile two": r"--hostfile two\ words",
    "--wdir ma": "--wdir maps/",
    "--log-level deb": "--log-level DEBUG",
    "--slots-per-host g": "--slots-per-host gpu",
    "--unset RARE_V": "--unset RARE_VARIABLE",
    "--network-interfaces ib0,l": "--network-interfaces ib0,lo",
    "-H a:4,faraw": "-H a:4,faraway",
    "-np mach": "-np mach",
    "--rendezvous mach": "--rendezvous mach",
    "--blacklist-cooldown-range 1 ringrun-be": "--blacklist-cooldown-range 1 ringrun-be",
    "--blacklist-cooldown-range 1 2 --verb": "--blacklist-cooldown-range 1 2 --verbose",
    "ringrun-be": "ringrun-bench",
    "-n 2 ringrun-be": "-n 2 ringrun-bench",
    "-np=2 --verbose -- ringrun-be": "-np=2 --verbose -- ringrun-bench",
    "-H a:4,b:4 -x A=1 B=2 other ow": "-H a:4,b:4 -x A=1 B=2 other own-word",
    "-np 2 other --dry": "-np 2 other --dry",
    "-np 2 unknown mach": "-np 2 unknown machines",
}


def flags_in(text):
    text = re.sub(r"--\[no-\]([\w-]+)", r"--\1 --no-\1", text)
    return set(re.findall(r"(?<![\w-])--?[A-Za-z][\w-]*", text))


@pytest.fixture
def flags(local):
    """Every spelling that --help lists."""
    rows = re.findall(r"^  (-\S+(?:, \S+)*)", local.ringrun("--help").check().stdout, re.MULTILINE)
    assert len(rows) > 70
    return flags_in(" ".join(rows))


@pytest.mark.skipif(not find_tool("man"), reason="man is not installed")
def test_the_man_page_has_every_flag_and_no_warning(local, flags):
    page = local.run("man", "--warnings=w", "-l", MANUAL / "ringrun.1", env={"MANWIDTH": 80})
    assert page.check().stderr == ""
    assert flags <= flags_in(page.stdout)
    text = " ".join(page.stdout.split())
    assert "'kubectl exec -i {host} --'" in text
    assert "(Ctrl-\\ says" in text
    assert "124 after --timeout" in text
    assert "@" not in text


@pytest.fixture(params=["bash", "zsh"])
def terminal(request, local):
    shell, home = request.param, local.sandbox.folder("home")
    if not (find_tool("zsh") if shell == "zsh" else BASH_COMPLETION.exists()):
        pytest.skip("zsh or bash-completion is not installed")
    shutil.copytree(MANUAL, home / "completions", ignore=shutil.ignore_patterns("CMake*", "fill*"))
    local.write(home / ("setup" if shell == "bash" else ".zshrc"), SETUP[shell])
    local.write(home / ".ssh" / "known_hosts", "faraway ssh-ed25519 AAAA\n")
    for name in ("machines", "two words", "maps/one", "lines"):
        local.write(name, "")
    terminal = Terminal(local)
    terminal.type(f"RARE_VARIABLE=1 BASH_COMPLETION_USER_DIR=~ exec {START[shell]}\n")
    terminal.wait_for(PROMPT, 2)
    yield terminal
    terminal.close()


def test_tab_completes_flags_values_and_the_program(local, terminal):
    lines = local.directory / "lines"
    for count, typed in enumerate(COMPLETIONS, 1):
        terminal.type(f"ringrun {typed}\t\x14")
        wait_until(
            lambda count=count: terminal.screen() and lines.read_text().count("\n") == count,
            lambda: "\n".join(terminal.screen()),
        )
    completed = [
        line.removeprefix("ringrun ").rstrip(" ,") for line in lines.read_text().splitlines()
    ]
    assert dict(zip(COMPLETIONS, completed, strict=True)) == COMPLETIONS


def test_tab_lists_every_flag(terminal, flags):
    terminal.type("ringrun -\t\t")
    wait_until(
        lambda: terminal.screen() and flags <= flags_in(terminal.raw),
        lambda: f"not offered: {flags - flags_in(terminal.raw)}",
    )
