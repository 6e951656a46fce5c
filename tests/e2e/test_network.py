"""Addresses are chosen by who answers, whatever the names of hosts and interfaces say."""

import shlex

import pytest
from workers import BOTH, COULD_NOT_START, NEVER, allreduce, assert_mentions, python, sh

from tests.testbed import program, wait_until

INTERFACES = sh("echo $NCCL_SOCKET_IFNAME $GLOO_SOCKET_IFNAME")
LOCALITY = sh("echo $RINGRUN_LOCAL_RANK/$RINGRUN_LOCAL_SIZE")
REFUSE = "tcp flags == syn reject with tcp reset"

# What torch.distributed does: rank 0 listens on MASTER_PORT, and the others call it.
MEET_AT_MASTER = python("""
    import socket
    port = int(os.environ["MASTER_PORT"])
    if os.environ["RANK"] == "0":
        socket.create_server(("", port)).accept()
    else:
        while socket.socket().connect_ex((os.environ["MASTER_ADDR"], port)):
            time.sleep(0.02)
""")


def allreduce_after_go(who):
    """The ranks that match the shell pattern `who` hold back until the file `go` exists."""
    wait = f"case $RINGRUN_RANK in {who}) until [ -e go ]; do sleep 0.02; done ;; esac"
    return sh(f"echo up; {wait}; exec {shlex.join(allreduce())}")


def listeners(host):
    """The (address, port) pairs that a host listens on, less sshd's."""
    ends = [line.split()[3].rpartition(":") for line in host.sh("ss -Hltn").splitlines()]
    return {(address, int(port)) for address, _, port in ends if port != "22"}


def add_second_link(cluster):
    """A cable between node1 and node2 alone, called ib0."""
    cluster.switch.sh("ip link add fabric up type bridge")
    for number, node in enumerate(cluster.nodes, 1):
        node.sh(
            f"ip link add ib0 up type veth peer name ib{number} netns 1;"
            f"ip address add 203.0.113.{number}/24 dev ib0"
        )
        cluster.switch.sh(f"ip link set ib{number} master fabric up")


def test_each_host_gets_its_own_interface_name(cluster):
    cluster["node2"].rename_link("eno1")
    assert cluster.head.ringrun(BOTH, *INTERFACES).check().answers == ["=eth0 eth0", "=eno1 eno1"]
    cluster.head.ringrun(BOTH, *allreduce()).check()


def test_the_user_s_interface_names_win(cluster):
    env = {"NCCL_SOCKET_IFNAME": "^docker", "GLOO_SOCKET_IFNAME": "ib0"}
    assert cluster.head.ringrun(BOTH, *INTERFACES, env=env).check().answers == ["^docker ib0"] * 2


def test_an_interface_in_nccl_conf_wins_on_its_host(cluster):
    node = cluster["node2"]
    node.write(node.path("/etc/nccl.conf"), "NCCL_SOCKET_IFNAME=ib\n")
    assert cluster.head.ringrun(BOTH, *INTERFACES).check().answers == ["=eth0 eth0", "eth0"]


@pytest.mark.parametrize("hosts", ["node1,node2", "node2,node1", "head,node2"])
def test_host_names_that_mislead(cluster, hosts):
    cluster["node1"].path("/etc/hosts").write_text("127.0.0.1 localhost\n")
    cluster["node2"].path("/etc/hosts").write_text("127.0.0.1 localhost\n127.0.1.1 node2\n")
    cluster.head.path("/etc/hosts").write_text("127.0.1.1 head\n192.0.2.1 node1\n192.0.2.2 node2\n")
    cluster.head.ringrun(f"-H {hosts}", *allreduce()).check()
    cluster.head.ringrun(f"-H {hosts}", *MEET_AT_MASTER).check()


def test_a_docker_bridge_on_every_host_is_passed_over(make_cluster):
    head = make_cluster(2, decoys=True).head
    assert head.ringrun("-H head,node1,node2", *INTERFACES).check().answers == ["=eth0 eth0"] * 3
    head.ringrun("-H head,node1:2,node2", *allreduce()).check()


def test_two_machines_with_one_name_stay_two(cluster):
    for host in cluster.hosts.values():
        host.sh("hostname localhost")
    assert cluster.head.ringrun(BOTH, *LOCALITY).check().answers == ["0/1", "0/1"]
    cluster.head.ringrun(BOTH, *allreduce()).check()


def test_one_machine_with_two_names_is_one(cluster):
    hosts = f"-H node1,node2,{cluster['node1'].address}"
    assert sorted(cluster.head.ringrun(hosts, *LOCALITY).check().answers) == ["0/1", "0/2", "1/2"]
    cluster.head.ringrun(hosts, *allreduce()).check()


def test_hosts_with_only_ipv6(cluster):
    for number, host in enumerate(cluster.hosts.values(), 1):
        host.sh(
            f"ip -4 address flush dev eth0; ip address add 2001:db8::{number}/64 dev eth0 nodad"
        )
    cluster.head.ringrun("-H [2001:db8::1]:2,[2001:db8::2]", *allreduce()).check()


def test_two_jobs_share_a_narrow_port_range(cluster):
    for host in cluster.hosts.values():
        host.firewall("input", "tcp dport { 22, 40000-40020 } accept", "tcp flags == syn drop")
    flags = "--port-range 40000-40020 -H node1:2,node2:2"
    jobs = [cluster.head.launch(flags, *allreduce_after_go("3")) for _ in range(2)]
    for job in jobs:
        job.wait_for(">:up", 4)
    cluster.head.write("go", "")
    for job in jobs:
        job.wait().check()
    cluster.head.ringrun("--port-range 40000-40020 " + BOTH, *MEET_AT_MASTER).check()


def test_strangers_are_dropped_and_hold_nobody_up(cluster):
    job = cluster.head.launch(BOTH, *allreduce_after_go("1")).wait_for(">:up", 2)
    wait_until(lambda: listeners(cluster["node1"]), "rank 0 never listened")
    targets = [
        (host.address, port) for host in cluster.hosts.values() for _, port in listeners(host)
    ]
    visit = python(f"""
        import socket
        silent = [socket.create_connection(each) for each in {targets} * 3]
        talkers = [socket.create_connection(each) for each in {targets}]
        for talker in talkers:
            talker.sendall(b"GET / HTTP/1.1\\r\\nHost: cluster\\r\\n\\r\\n")
        print("connected", flush=True)
        time.sleep({NEVER})
    """)
    strangers = cluster["node2"].start(*visit).wait_for("connected")
    cluster.head.write("go", "")
    job.wait().check()
    assert strangers.running


def test_the_launcher_hangs_up_on_a_stranger(cluster):
    job = cluster.head.launch(BOTH, *allreduce_after_go("*")).wait_for(">:up", 2)
    ports = [port for _, port in listeners(cluster.head)]
    assert ports
    visit = python(f"""
        import contextlib, socket
        for port in {ports}:
            talker = socket.create_connection(("head", port))
            talker.sendall(b"GET / HTTP/1.1\\r\\nHost: cluster\\r\\nUser-Agent: " + 99 * b"x")
            with contextlib.suppress(ConnectionResetError):
                while talker.recv(1000):
                    pass
    """)
    cluster["node2"].run(*visit).check()
    cluster.head.write("go", "")
    job.wait().check()


def test_a_job_on_one_host_listens_on_loopback_only(cluster):
    cluster.head.launch("-np 2", *allreduce_after_go("1")).wait_for(">:up", 2)
    assert {address for address, _ in listeners(cluster.head)} == {"127.0.0.1"}


@pytest.mark.parametrize("rule", [REFUSE, "tcp flags == syn drop"], ids=["refused", "dropped"])
def test_a_launcher_that_the_hosts_cannot_reach(cluster, rule):
    cluster.head.firewall("input", rule)
    cluster.head.ringrun("-H node1:2,node2", *allreduce()).check()


def test_a_host_that_reaches_nobody_is_named_with_each_address_tried(cluster):
    add_second_link(cluster)
    cluster["node2"].firewall("output", REFUSE)
    result = cluster.head.ringrun(BOTH, *allreduce()).check(COULD_NOT_START)
    assert_mentions(result.messages, "node2", "reach|connect", "192.0.2.1", "203.0.113.1")


def test_data_takes_a_link_that_the_launcher_is_not_on(cluster):
    add_second_link(cluster)
    cluster["node1"].firewall("input", "ip saddr 192.0.2.2 drop")
    assert cluster.head.ringrun(BOTH, *INTERFACES).check().answers == ["=ib0 ib0"] * 2
    cluster.head.ringrun(BOTH, *allreduce()).check()


def test_network_interfaces_restricts_the_choice_whatever_is_cached(cluster):
    add_second_link(cluster)
    for name in ("eth0", "ib0", "eth0"):
        result = cluster.head.ringrun(f"--network-interfaces {name} {BOTH}", *INTERFACES)
        assert result.check().answers == [f"={name} {name}"] * 2


def test_an_interface_that_a_host_lacks_is_named(cluster):
    cluster["node2"].rename_link("eno1")
    result = cluster.head.ringrun(f"--network-interfaces eth0 {BOTH}", "true")
    assert_mentions(result.check(COULD_NOT_START).messages, "node2", "eth0")


def test_no_connection_begins_under_bbr(cluster):
    setting = "/proc/sys/net/ipv4/tcp_congestion_control"
    if cluster["node1"].run("sh", "-c", f"echo bbr >{setting}").status != 0:
        pytest.skip("this kernel does not offer BBR to a namespace")
    cluster.head.launch(BOTH, program("collective_loop"), "allreduce", 8).wait_for("right", 2)
    # A listener's setting is what its connections begin with.
    sockets = cluster["node1"].sh("ss --tcp --all --info --processes --oneline").splitlines()
    ours = [line for line in sockets if "collective_loop" in line]
    assert {line.split()[0] for line in ours} == {"LISTEN", "ESTAB"}
    assert all(" reno " in line for line in ours), ours
