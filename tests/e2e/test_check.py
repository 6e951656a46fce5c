"""`ringrun --check` and `--check-build`, and `gpu` as a slot count."""

import re

import pytest

from tests.testbed import BUILD

# Stands in for nvidia-smi. Only node2's second GPU is in use.
NVIDIA_SMI = """#!/bin/sh
used=0
[ "$(hostname)" != node2 ] || used=40000
echo "0, GPU-aaaa, NVIDIA H100, 580.65, 3, 0"
echo "1, GPU-bbbb, NVIDIA H100, 580.65, $used, [N/A]"
"""


def table(result):
    """The cells of each host, by column."""
    heading, *rows = (re.split("  +", line) for line in result.stdout.split("\n\n")[0].splitlines())
    return {row[0]: dict(zip(heading, row, strict=True)) for row in rows}


def test_healthy_hosts_pass(cluster):
    result = cluster.head.ringrun("--check -H head,node1,node2", "touch", "ran").check()
    for name, cells in table(result).items():
        assert [cells[column] for column in ("login", "directory", "program", "allreduce")] == [
            "ok"
        ] * 4
        assert cells["network"].startswith(f"eth0 {cluster[name].address}")
        assert abs(float(cells["clock"].split()[0])) < 1
    assert len(table(result)) == 3
    assert not (cluster.head.directory / "ran").exists()


@pytest.mark.parametrize("way", ["flag", "variable"])
def test_a_check_or_a_refused_job_leaves_the_last_timeline_alone(local, way):
    trace = local.write("trace.json", "the last job's")
    flag = f"--timeline-filename {trace}" if way == "flag" else ""
    env = {"HOROVOD_TIMELINE": trace} if way == "variable" else {}
    local.ringrun(f"--check -np 2 {flag}", "true", env=env).check()
    assert local.ringrun(f"-np 3 -H localhost:2 {flag}", "true", env=env).status == 2
    assert trace.read_text() == "the last job's"


def test_every_host_is_examined_whatever_is_wrong_with_the_others(make_cluster):
    cluster = make_cluster(4)
    tools = cluster.sandbox.folder("tools")
    train = cluster.head.write(tools / "train", "#!/bin/sh\n", 0o755)
    cluster["node1"].sshds[22].stop()
    cluster["node2"].hide(tools)
    cluster["node3"].sh("mount -o remount,size=64m /dev/shm")
    result = cluster.head.ringrun(f"--check -H 'node[1-4]' --wdir {tools}", train).check(1)
    cells = table(result)
    assert cells["node1"]["login"] == "no !"
    assert cells["node2"]["program"] == "no !"
    assert cells["node3"]["/dev/shm"] == "64 MiB !"
    assert "!" not in str(cells["node4"])
    assert cells["node4"]["allreduce"] == "ok"
    for problem in ("node1: .*sshd", f"node2: .*{train}", "node3: .*--shm-size"):
        assert re.search(f"^! {problem}", result.stdout, re.MULTILINE)


def test_a_host_that_cannot_reach_its_peer_is_named(cluster):
    cluster["node1"].firewall("output", f"ip daddr {cluster['node2'].address} ct state new reject")
    result = cluster.head.ringrun("--check -H node1,node2").check(1)
    assert table(result)["node1"]["network"] == "no !"
    assert f"at {cluster['node2'].address}" in result.stdout


def test_busy_gpus_are_problems_unless_they_are_not_visible(cluster):
    cluster.head.write(cluster.sandbox.folder("bin") / "nvidia-smi", NVIDIA_SMI, 0o755)
    cells = table(cluster.head.ringrun("--check -H node1,node2").check(1))
    assert (cells["node1"]["GPUs"], cells["node1"]["driver"]) == ("2 x NVIDIA H100", "580.65")
    assert cells["node2"]["GPUs"] == "2 x NVIDIA H100, 1 busy !"
    cluster.head.ringrun("--check -H node1,node2 -x CUDA_VISIBLE_DEVICES=GPU-aa").check()


def test_rdma_ports_that_are_down_or_slow_stand_out(make_cluster):
    cluster = make_cluster(4)
    ports = [("4: ACTIVE", 200), ("4: ACTIVE", 200), ("4: ACTIVE", 100), ("1: DOWN", 10)]
    for node, (state, rate) in zip(cluster.nodes, ports, strict=True):
        node.hide("/sys/class")
        port = node.path("/sys/class/infiniband/mlx5_0/ports/1")
        node.write(port / "state", f"{state}\n")
        node.write(port / "rate", f"{rate} Gb/sec (4X HDR)\n")
    result = cluster.head.ringrun("--check -H 'node[1-4]'").check(1)
    assert [cells["RDMA"] for cells in table(result).values()] == [
        "1 x 200 Gb/sec",
        "1 x 200 Gb/sec",
        "1 x 100 Gb/sec *",
        "1 x DOWN !",
    ]
    assert "! node4: RDMA port mlx5_0/1" in result.stdout


def test_check_build_says_whether_there_is_gpu_support(local):
    mark = "X" if (BUILD / "tests/fake-gpu").exists() else " "
    assert f"[{mark}] GPU memory" in local.ringrun("-cb").check().stdout


def test_gpu_slots_are_counted_on_each_host(ssh_cluster):
    if not (BUILD / "tests/fake-gpu").exists():
        pytest.skip("built without the CUDA toolkit, so there is no stand-in driver")
    driver = {"LD_LIBRARY_PATH": BUILD / "tests/fake-gpu", "FAKE_CUDA_DEVICES": 3}

    def hosts(flags):
        result = ssh_cluster.head.ringrun(flags, "printenv", "HOROVOD_HOSTNAME", env=driver)
        return result.check().answers

    assert hosts("-H node1:gpu,node2:1") == ["node1"] * 3 + ["node2"]
    assert hosts("-H node1,node2 --slots-per-host gpu -np 2") == ["node1"] * 2
    assert hosts("-H node1:gpu -x CUDA_VISIBLE_DEVICES=2,0") == ["node1"] * 2
    none = ssh_cluster.head.ringrun("-H node1:gpu -x CUDA_VISIBLE_DEVICES=", "true", env=driver)
    assert "node1 has `gpu` for its slots, but shows no GPU" in none.check(125).messages
