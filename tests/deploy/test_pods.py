"""The real programs, with the arguments, config and secrets that the chart renders."""

import base64
import os
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest
from charts import SHARED_LABELS, TRAINER, claim, find
from processes import free_ports, passes

import ladle
from devtools.certificates import Authority
from support import digest, take


def first_batches(address, credentials=None):
    with ladle.Loader(address, "train", credentials=credentials, timeout=20) as loader:
        return take(loader, 4)


def test_by_default_reading_takes_tls_and_a_token(deploy):
    node = deploy()
    server = node.start_server()
    assert passes(server, "startupProbe")
    assert passes(server, "livenessProbe")
    for name in ("ladle", "ladle.ladle", "ladle.ladle.svc", "ladle.ladle.svc.cluster.local"):
        batches = first_batches(server.address, node.credentials(server_name=name))
        assert batches[0]["image"].shape == (8, 32, 32, 3)
    for wrong in (None, node.credentials(token=None), node.credentials(server_name="other")):
        with pytest.raises(ladle.AccessError):
            first_batches(server.address, wrong)
    server.process.terminate()
    assert "2 workers" in server.finish()


@pytest.mark.parametrize("labels_claim", ["labels", "data"])
def test_replicas_share_labels_which_only_the_write_token_writes(deploy, labels_claim):
    node = deploy(**SHARED_LABELS | {"volumes": {"labels": claim(labels_claim)}})
    first, second = node.start_server(), node.start_server()

    def write(token):
        client = ladle.Client(first.address, credentials=node.credentials(token))
        with client.write_labels("photos", "round-1") as writer:
            writer.add(np.arange(16), np.full((16, 4), 0.25, np.float32))

    with pytest.raises(ladle.AccessError, match="write"):
        write("ladle-token")
    write("ladle-write-token")
    client = ladle.Client(second.address, credentials=node.credentials())
    assert "round-1" in str(client.list_labels("photos"))
    one, both = first.address, [first.address, second.address]
    assert len({digest(first_batches(each, node.credentials())) for each in (one, both)}) == 1


def test_client_certificates_in_place_of_tokens(deploy, tmp_path):
    node = deploy(security={"clientCaSecret": "clients", "requireToken": False})
    authority = Authority(tmp_path)
    data = {"ca.crt": base64.b64encode(authority.cert.read_bytes())}
    node.objects.append({"kind": "Secret", "metadata": {"name": "clients"}, "data": data})
    server, own = node.start_server(), authority.issue("trainer")
    assert first_batches(
        server.address, node.credentials(None, cert_file=own.cert, key_file=own.key)
    )
    with pytest.raises(ladle.AccessError):
        first_batches(server.address, node.credentials(None))


def test_insecure(deploy):
    node = deploy(security={"insecure": True})
    assert "Secret" not in {each["kind"] for each in node.objects}
    server = node.start_server()
    assert "--insecure" in server.process.args
    assert first_batches(server.address)


@pytest.mark.parametrize(
    ("values", "claim_name", "kinds"),
    [
        ({"volumes": {"labels": claim("labels")}, "indexDir": "/labels/i"}, "labels", {"index"}),
        ({"volumes": {"cache": claim("cache")}}, "cache", {"index", "seek"}),
    ],
)
def test_servers_use_what_the_indexing_job_made(deploy, values, claim_name, kinds):
    node = deploy(indexJob={"enabled": True}, **values)

    def entries():
        # A server that had built an entry again would have put a new file in its place.
        files = filter(Path.is_file, node.claim(claim_name).rglob("*.*"))
        return {(file.suffix.strip(".0123456789"), file.stat().st_ino) for file in files}

    node.start("Job", "ladle-index").finish()
    made = entries()
    assert {kind for kind, _ in made} == kinds
    assert first_batches(node.start_server().address, node.credentials())
    assert entries() == made


# Rank 0 would listen on every interface, so the ranks meet at a store on loopback instead.
STORE = """
import sys, torch.distributed as d
port, fd = map(int, sys.argv[1:])
store = d.TCPStore("127.0.0.1", port, is_master=True, master_listen_fd=fd, wait_for_workers=False)
sys.stdin.read()
"""


@pytest.mark.skipif("LADLE_TORCH_PYTHON" not in os.environ, reason="set LADLE_TORCH_PYTHON")
def test_the_trainer_trains_and_goes_on_from_its_checkpoint(deploy):
    python = os.environ["LADLE_TORCH_PYTHON"]
    node = deploy(trainer=TRAINER | {"ranks": 2, "args": ["--model=resnet18", "--steps=2"]})
    server = node.start_server()
    job = find(node.objects, "Job", "ladle-trainer")["spec"]

    def train():
        (port,) = free_ports(1)
        loopback = {
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": str(port),
            "TORCHELASTIC_USE_AGENT_STORE": "True",
            "GLOO_SOCKET_IFNAME": "lo",
            "LADLE_SERVER_NAME": "ladle",
            "OMP_NUM_THREADS": "1",
        }
        with socket.create_server(("127.0.0.1", port)) as listener:
            command = [python, "-c", STORE, str(port), str(listener.fileno())]
            with subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[listener.fileno()]):
                servers = {"ladle:50051": server.address}
                ranks = [
                    node.start("Job", "ladle-trainer", python, servers, RANK=str(rank), **loopback)
                    for rank in range(job["completions"])
                ]
                return "".join(rank.finish() for rank in ranks)

    assert "step 2: loss" in train()
    job["template"]["spec"]["containers"][0]["args"][-1] = "--steps=3"
    log = train()
    assert "starting at step 2" in log
    assert "step 3: loss" in log
