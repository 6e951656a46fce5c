"""What must work with an installed ringrun, whichever way it was installed."""

import json
import shutil

from tests.testbed import ROOT

TWO_HOSTS = ("-H", "node1,node2")
BENCH = ("-b", 8, "-e", "1M", "-f", 1024, "-n", 2, "--json")
MANUAL = (
    "man/man1/ringrun.1",
    "bash-completion/completions/ringrun",
    "zsh/site-functions/_ringrun",
)
C_LIBRARY = ("libc.so", "libm.so", "libdl.so", "libpthread.so", "librt.so", "ld-linux")


def needed_by(machine, binary):
    """The shared libraries that a binary names, other than the parts of the C library."""
    lines = machine.run("objdump", "-p", binary).check().stdout.splitlines()
    names = [line.split()[1] for line in lines if "NEEDED" in line]
    assert "libc.so.6" in names
    return [name for name in names if not name.startswith(C_LIBRARY)]


def check_bench_report(result):
    report = json.loads(result.check().answers[0])
    assert report["ranks"] == 2
    assert [row["in_place"]["wrong"] for row in report["results"]] == [0, 0]


def check_programs(cluster, prefix):
    run, programs = cluster.head.run, prefix / "bin"
    check_bench_report(run(programs / "ringrun", *TWO_HOSTS, programs / "ringrun-bench", *BENCH))
    run(programs / "ringrun-report", "--estimate", "--parameters", "1M", "--hosts", 2).check()
    assert needed_by(cluster.head, programs / "ringrun") == []
    assert [name for name in MANUAL if not (prefix / "share" / name).is_file()] == []


def check_pkg_config(cluster, prefix):
    head = cluster.head
    shutil.copy(ROOT / "tests" / "workers" / "one_allreduce.c", head.directory)
    head.sh(
        "gcc one_allreduce.c $(pkg-config --cflags --libs ringrun)",
        env={"PKG_CONFIG_PATH": prefix / "lib" / "pkgconfig"},
    )
    answers = head.run(prefix / "bin" / "ringrun", *TWO_HOSTS, "./a.out").check().answers
    assert [(line[:8], line[-5:]) for line in answers] == [(f"rank {r}/2", "sum 1") for r in (0, 1)]


def check_find_package(cluster, prefix):
    head = cluster.head
    shutil.copytree(ROOT / "examples", head.directory / "consumer")
    head.sh(
        f"cmake -G Ninja -S consumer -B built -DCMAKE_PREFIX_PATH='{prefix}'\n"
        "cmake --build built --target fit_line",
        timeout=120,
    )
    answers = head.run(prefix / "bin" / "ringrun", *TWO_HOSTS, "built/fit_line").check().answers
    assert answers == [f"rank {rank} of 2: y = 3.00 x -2.00" for rank in (0, 1)]


def check_bare_host(cluster, prefix):
    """Takes the installation away from node2, which is then sent the launcher."""
    launcher = prefix / "bin" / "ringrun"
    cluster["node2"].hide(prefix)
    result = cluster.head.run(launcher, *TWO_HOSTS, "sh", "-c", "readlink /proc/$PPID/exe")
    on_node1, on_node2 = result.check().answers
    assert on_node1 == str(launcher)
    assert "/ringrun/agent-" in on_node2
