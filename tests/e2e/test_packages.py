"""Installs what scripts/package has left in dist/. `scripts/package test` runs these."""

import os
import platform
import re
import shutil
import zipfile

import pytest

from tests.e2e import installed
from tests.e2e.installed import BENCH, TWO_HOSTS
from tests.e2e.test_gpu import STAND_INS, with_gpus
from tests.testbed import ROOT
from tests.testbed.machine import find_tool

pytestmark = pytest.mark.packages

TOOLS = ROOT / ".cache" / "dist"
SLOW = 1800
# Each Python, and the tag of its wheel.
WHEELS = {"3.10": "cp310-cp310", "3.11": "cp311-cp311", "3.12": "cp312-abi3", "3.13": "cp312-abi3"}

SUM = """
import numpy, ringrun
ringrun.init()
print(ringrun.allreduce(numpy.full(2, ringrun.rank() + 1), op=ringrun.Sum))
"""
FUNCTION = "import os, ringrun; print(ringrun.run(os.getenv, ('RINGRUN_RANK',), num_proc=2))"


def artefact(pattern):
    found = list((ROOT / "dist").glob(pattern))
    assert found, f"dist/ has no {pattern}: run scripts/package"
    return max(found, key=os.path.getmtime)


def as_user(machine, *command, **variables):
    """Runs an installer with the user's own settings for proxies, mirrors and caches."""
    unset = dict.fromkeys(machine.sandbox.environment)
    return machine.run(*command, env={**unset, **os.environ, **variables}, timeout=SLOW).check()


def check_binaries(machine, folder, count):
    """They need nothing but glibc 2.28 and each other, and name no folder of the build."""
    files = [path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()]
    binaries = [path for path in files if path.read_bytes().startswith(b"\x7fELF")]
    assert len(binaries) == count
    for binary in binaries:
        headers = machine.run("objdump", "-p", binary).check().stdout
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers))) <= 28, binary
        assert installed.needed_by(machine, binary) in ([], ["libringrun.so.0"]), binary
        for search_path in re.findall(r"R(?:UN)?PATH +(.*)", headers):
            assert all(part.startswith("$ORIGIN") for part in search_path.split(":")), binary


def enter_root(host, root):
    """Readies a folder for chroot. The mounts exist only on that host."""
    host.sh(
        f"for each in dev proc sys; do mkdir -p {root}/$each; mount -R /$each {root}/$each; done"
    )


@pytest.fixture
def unpacked(local):
    folder = local.directory / "opt"
    folder.mkdir()
    local.run("tar", "-xf", artefact("*-linux-*.tar.gz"), "-C", folder, "--strip=1").check()
    return folder


def test_the_tarball_serves_programs_and_consumers(cluster, unpacked):
    check_binaries(cluster.head, unpacked, 4)
    assert "libsodium" in (unpacked / "share/doc/ringrun/NOTICES").read_text()
    installed.check_programs(cluster, unpacked)
    installed.check_pkg_config(cluster, unpacked)
    installed.check_find_package(cluster, unpacked)
    installed.check_bare_host(cluster, unpacked)


def test_the_tarball_runs_on_hosts_that_have_only_glibc_2_28(cluster, unpacked):
    root = unpacked.parent
    (libraries,) = TOOLS.glob("*/sysroot/lib64")
    shutil.copytree(libraries, root / "lib64", symlinks=True)
    assert "version 2.28" in cluster.head.run("chroot", root, "/lib64/libc.so.6").check().stdout
    jobs = []
    for rank, node in enumerate(cluster.nodes):
        enter_root(node, root)
        flags = f"--nnodes 2 --node-rank {rank} --rendezvous {cluster['node1'].address}:29400"
        command = ("/opt/bin/ringrun", *flags.split(), "/opt/bin/ringrun-bench", *BENCH)
        jobs.append(node.start("chroot", root, *command, env={"RINGRUN_SECRET": "5e" * 32}))
    installed.check_bench_report(jobs[0].wait())
    jobs[1].wait().check()


@pytest.mark.skipif(not STAND_INS.exists(), reason="built without the stand-ins for CUDA")
def test_the_tarball_has_the_gpu_back_end(local, unpacked):
    bench = (unpacked / "bin" / "ringrun-bench", "--device", "cuda", *BENCH)
    result = local.run(unpacked / "bin" / "ringrun", "-np", 2, *with_gpus(2), *bench)
    installed.check_bench_report(result)


@pytest.mark.skipif(not find_tool("debootstrap"), reason="debootstrap is not installed")
def test_the_debian_package_installs_runs_and_leaves(cluster, local):
    package, root = artefact("*.deb"), local.directory / "debian"
    release = platform.freedesktop_os_release()["VERSION_CODENAME"]
    options = ("--variant=minbase", "--include=man-db,zsh")
    as_user(local, "unshare", "--mount", find_tool("debootstrap"), *options, release, root)
    shutil.copy(package, root / "ringrun.deb")
    for host in cluster.hosts.values():
        enter_root(host, root)

    def inside(script):
        clean = ("env", "-i", "PATH=/usr/sbin:/usr/bin")
        return cluster.head.run("chroot", root, *clean, "sh", "-ec", script).check().stdout

    inside("dpkg --install /ringrun.deb")
    assert "libringrun.so.0" in inside("ldconfig --print-cache")
    assert "--num-proc" in inside("man ringrun")
    assert inside("zsh -fc 'autoload compinit; compinit -D; echo $_comps[ringrun]'") == "_ringrun\n"
    flags = (*TWO_HOSTS, "--rsh", f"ssh {{host}} chroot {root}", "--wdir", "/")
    job = cluster.head.run(root / "usr/bin/ringrun", *flags, "/usr/bin/ringrun-bench", *BENCH)
    installed.check_bench_report(job)
    inside("dpkg --purge ringrun")
    assert not list((root / "usr").rglob("*ringrun*"))


def check_python_package(cluster, prefix):
    python = prefix / "bin" / "python"
    job = cluster.head.run(prefix / "bin" / "ringrun", *TWO_HOSTS, python, "-c", SUM)
    assert job.check().answers == ["[3 3]"] * 2
    assert cluster.head.run(python, "-c", FUNCTION).check().stdout.endswith("['0', '1']\n")
    installed.check_programs(cluster, prefix)
    installed.check_bare_host(cluster, prefix)


@pytest.mark.parametrize("tag", sorted(set(WHEELS.values())))
def test_a_wheel_is_manylinux_2_28(local, tag):
    wheel = artefact(f"*-{tag}-manylinux_2_28_*.whl")
    verdict = local.run(TOOLS / "bin" / "auditwheel", "show", wheel).check().stdout
    assert int(re.search(r'platform\s+tag:\s+"manylinux_2_(\d+)', verdict)[1]) <= 28
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(local.directory)
    check_binaries(local, local.directory, 6)


@pytest.mark.parametrize("version", WHEELS)
def test_a_wheel_installs_and_runs(cluster, local, version):
    wheel, prefix = artefact(f"*-{WHEELS[version]}-*.whl"), local.directory / "python"
    conda = find_tool("micromamba") or "conda"
    packages = ("--override-channels", "-c", "conda-forge", f"python={version}", "pip")
    as_user(local, conda, "create", "--yes", "--prefix", prefix, *packages)
    as_user(local, prefix / "bin" / "pip", "install", wheel)
    check_python_package(cluster, prefix)


@pytest.mark.parametrize("source", ["sdist", "git"])
def test_pip_builds_from_source(cluster, local, source):
    what = artefact("ringrun-*[0-9].[0-9].tar.gz") if source == "sdist" else f"git+{ROOT.as_uri()}"
    prefix, scratch = local.directory / "venv", str(local.sandbox.folder("tmp"))
    as_user(local, "python3", "-m", "venv", prefix)
    # With a checkout's paths and compiler names, and no kernel, ccache can serve the build.
    variables = {"TMPDIR": scratch, "CCACHE_BASEDIR": scratch, "CC": "cc", "CXX": "c++"}
    variables["SKBUILD_BUILD_DIR"] = "build"
    variables["CMAKE_ARGS"] = "-DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON"
    as_user(local, prefix / "bin" / "pip", "install", "--no-cache-dir", what, **variables)
    check_python_package(cluster, prefix)
