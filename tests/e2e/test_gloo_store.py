"""The HTTP store of --gloo, asked as a Horovod that was built with Gloo asks it."""

import os
import socket

import pytest

from tests.e2e.workers import NEVER, python, sh

CLIENT = """
        import http.client
        env = os.environ
        rank, size = int(env["HOROVOD_RANK"]), int(env["HOROVOD_SIZE"])
        def ask(method, path, body=None):
            store = http.client.HTTPConnection(
                env["HOROVOD_GLOO_RENDEZVOUS_ADDR"], env["HOROVOD_GLOO_RENDEZVOUS_PORT"])
            store.request(method, path, body)
            reply = store.getresponse()
            return reply.status, reply.read()
        def wait_for(path):
            while (reply := ask("GET", path))[0] == 404:
                time.sleep(0.01)
            return reply[1]
        def meet(name):
            ask("PUT", f"/{name}/{rank}", b"")
            for peer in range(size):
                wait_for(f"/{name}/{peer}")
"""


def test_ranks_exchange_bytes_and_a_scope_empties_when_all_members_have_left(spread):
    code = f"""{CLIENT}
        def value(owner):
            return bytes([owner, *range(256)]) * 2000
        for scope, kind in [
            ("global", ""),
            ("local_" + env["HOROVOD_HOSTNAME"], "LOCAL_"),
            ("cross_" + env["HOROVOD_LOCAL_RANK"], "CROSS_"),
        ]:
            me, members = int(env[f"HOROVOD_{{kind}}RANK"]), int(env[f"HOROVOD_{{kind}}SIZE"])
            assert ask("PUT", f"/{{scope}}/{{me}}", value(me)) == (200, b"")
            assert all(wait_for(f"/{{scope}}/{{peer}}") == value(peer) for peer in range(members))
            if me > 0:
                assert ask("DELETE", f"/{{scope}}/{{me}}")[0] == 200
            meet("most" + kind)
            assert ask("GET", f"/{{scope}}/{{me}}") == (200, value(me))
            meet("checked" + kind)
            if me == 0:
                ask("DELETE", f"/{{scope}}/0")
            meet("all" + kind)
            assert ask("GET", f"/{{scope}}/{{me}}")[0] == 404

        other = f"/global_process_set_hash_{{rank}}"
        ask("PUT", other + "/0", b"a"), ask("PUT", other + "/1", b"b"), ask("DELETE", other + "/0")
        assert [ask("GET", other + key) for key in ("/0", "/1")] == [(404, b""), (200, b"b")]
        assert env["HOROVOD_GLOO_IFACE"] == env["GLOO_SOCKET_IFNAME"]
        print(env["HOROVOD_CONTROLLER"], env["HOROVOD_CPU_OPERATIONS"])
    """
    assert spread(3, "--gloo", *python(code)).wait().check().answers == ["gloo gloo"] * 3


def test_the_variables_are_set_only_with_the_flag(local):
    listed = local.ringrun("-np 2", "env", env={"HOROVOD_GLOO_RENDEZVOUS_PORT": 1}).check().stdout
    for name in "HOROVOD_GLOO", "HOROVOD_CONTROLLER", "HOROVOD_CPU_OPERATIONS":
        assert name not in listed


@pytest.mark.parametrize(
    ("flags", "failure", "advice"),
    [
        ("", "echo '[horovod/common/gloo/memory_store.cc:52] Wait timeout' >&2; exit 1", "Add"),
        ("--gloo", "kill -SEGV $$", "drop"),
    ],
)
def test_the_root_cause_knows_how_horovod_fails_with_the_wrong_flag(local, flags, failure, advice):
    assert f"{advice} --gloo" in local.ringrun(f"-np 2 {flags}", *sh(failure)).messages


def serve(machine):
    job = machine.launch("--gloo", *sh(f"echo $HOROVOD_GLOO_RENDEZVOUS_PORT up; sleep {NEVER}"))
    return int(job.wait_for("up").so_far().answers[0].split()[0])


def test_bad_requests_get_a_status_and_delay_nobody(local):
    port = serve(local)

    def send(*pieces):
        caller = socket.create_connection(("127.0.0.1", port), timeout=20)
        for piece in pieces:
            caller.sendall(piece)
        return caller

    def status(caller):
        with caller:
            return int(caller.recv(100).split()[1])

    stalled = send(b"PUT /a/b HTTP/1.1\r\nContent-Length: 5\r\n\r\nab")
    assert status(send(b"GET /short HTTP/1.1\r\n\r\n")) == 400
    assert status(send(b"\x00\xff nonsense\r\n\r\n")) == 400
    assert status(send(b"POST /a/b HTTP/1.1\r\n\r\n")) == 501
    assert status(send(b"PUT /a/b HTTP/1.1\r\nContent-Length: 99999999\r\n\r\n")) == 413
    send(b"GET /a/b HTTP/1.1\r\n\r\n").close()
    assert status(send(*(bytes([byte]) for byte in b"GET /a/b HTTP/1.1\r\n\r\n"))) == 404
    assert status(stalled) == 408


@pytest.mark.skipif(os.geteuid() != 0, reason="needs a second user")
def test_only_the_jobs_own_user_on_its_own_host_is_served(cluster):
    node = cluster["node1"]
    port = serve(node)

    def call(machine, address, request, user=0, read=True):
        code = f"""
            import socket
            os.setuid({user})
            try:
                caller = socket.create_connection(({address!r}.encode(), {port}))
                caller.sendall({request!r})
                print(caller.recv(100)[9:12].decode() if {read} else "")
            except ConnectionError:
                print()
        """
        return machine.run(*python(code)).check().stdout.strip()

    put, get = b"PUT /a/b HTTP/1.1\r\nContent-Length: 1\r\n\r\nx", b"GET /a/b HTTP/1.1\r\n\r\n"
    assert call(cluster["node2"], node.address, put) == ""
    assert call(node, "127.0.0.1", put, user=65534) == ""
    assert call(node, "127.0.0.1", put, user=65534, read=False) == ""
    assert call(node, "127.0.0.1", get) == "404"
    assert call(node, "127.0.0.1", put) == "200"


def test_each_attempt_has_a_store_of_its_own(spread):
    code = f"""{CLIENT}
        attempt = int(env["RINGRUN_RESTART_COUNT"])
        ask("PUT", f"/attempt{{attempt}}/{{rank}}", b"here")
        meet("global")
        print(*(ask("GET", f"/attempt{{each}}/{{1 - rank}}")[0] for each in range(2)))
        meet("printed")
        sys.exit(rank == 1 and attempt == 0)
    """
    result = spread(2, "--gloo --max-restarts 1", *python(code)).wait().check()
    assert result.answers == ["200 404\n404 200"] * 2
