"""`cmake --install`, and the message for a library that is missing."""

import pytest

from tests.e2e import installed
from tests.e2e.test_runtime import SANITIZED
from tests.testbed import BUILD, ROOT


@pytest.fixture
def prefix(local):
    if SANITIZED:
        pytest.skip("a sanitized library needs a sanitized program")
    local.run("cmake", "--install", BUILD, "--prefix", local.directory / "first").check()
    return (local.directory / "first").rename(local.directory / "moved")


def test_the_library_exports_only_its_c_api_and_needs_only_libc(local, prefix):
    library = prefix / "lib" / "libringrun.so"
    symbols = local.sh(f"nm -D --defined-only --format=just-symbols {library}").split()
    assert "ringrun_allreduce" in symbols
    assert all(symbol.startswith("ringrun_") for symbol in symbols)
    assert installed.needed_by(local, library) == []
    assert str(prefix) in local.sh(f"ldd {prefix}/bin/ringrun-bench")


def test_the_programs_run_a_job(ssh_cluster, prefix):
    installed.check_programs(ssh_cluster, prefix)


def test_a_c_program_builds_with_pkg_config(ssh_cluster, prefix):
    installed.check_pkg_config(ssh_cluster, prefix)


def test_the_example_builds_with_the_cmake_package(ssh_cluster, prefix):
    installed.check_find_package(ssh_cluster, prefix)


def test_a_host_without_the_installation_is_sent_the_launcher(cluster, prefix):
    installed.check_bare_host(cluster, prefix)


def test_missing_libraries_are_named_together_with_the_fix(local):
    absent = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("fmt", "CLI11")]
    message = local.run("cmake", "-G", "Ninja", ROOT, *absent, timeout=120).check(1).stderr
    assert "cannot be built without: fmt, CLI11." in message
    assert "scripts/build" in message
    assert "sudo apt install libfmt-dev libcli11-dev\n" in message
