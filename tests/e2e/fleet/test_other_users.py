"""What the other users of a machine can reach. Most of these need root, to be another user."""

import os
import shutil
import socket
import stat
import subprocess
import sys
import tempfile
import urllib.error
import urllib.parse
from pathlib import Path

import pytest

import ladle
from devtools import images, tfrecord
from devtools.raw_client import scrape
from support import metrics, pipeline, read, record, wait_until, write_config

OWNER, STRANGER = 61001, 61002
READ_A_BATCH = """
import sys, ladle
try:
    next(ladle.Loader(sys.argv[1], "train", timeout=0.1))
    print("read")
except ladle.LadleError as error:
    print(f"{type(error).__name__}: {error}")
"""


def identity(uid):
    return {"user": uid, "group": uid, "extra_groups": [], "cwd": "/"}


@pytest.fixture(scope="module")
def run_as():
    """Runs a command as a user, and gives all that it prints."""
    if os.geteuid() != 0:
        pytest.skip("only root can become another user")
    for path in map(Path, (sys.executable, ladle.__file__, shutil.which("ladle"))):
        if not all(parent.stat().st_mode & stat.S_IXOTH for parent in path.resolve().parents):
            pytest.skip(f"other users cannot reach {path}")

    def run(uid, *command):
        done = subprocess.run(command, capture_output=True, text=True, timeout=100, **identity(uid))
        return done.stdout + done.stderr

    return run


@pytest.fixture
def read_as(run_as):
    return lambda uid, address: run_as(uid, sys.executable, "-c", READ_A_BATCH, address).strip()


@pytest.fixture
def ask_as(run_as):
    return lambda uid, address, method, *flags: run_as(
        uid, "grpcurl", "-plaintext", "-connect-timeout=60", *flags, address, method
    )


@pytest.fixture
def folder():
    """Unlike `tmp_path`, anyone may look into it. The umask hides nothing either."""
    usual = os.umask(0)
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        os.chmod(name, 0o755)
        yield Path(name)
    os.umask(usual)


@pytest.fixture
def config(folder):
    photo = images.encode(images.photo(0, 120, 160), quality=90)
    tfrecord.write_shard(folder / "pool", [record(photo, i) for i in range(4)])
    datasets = {"pool": {"input_path": "pool", "labels_dir": "labels"}}
    return write_config(folder, datasets, {"train": pipeline("pool", num_classes=4)})


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


# The Python client reaches an IPv4 address through an IPv6 socket, and grpcurl does not.
@pytest.mark.parametrize(
    ("listen", "dial"),
    [
        ("127.0.0.1", "127.0.0.1"),
        ("127.0.0.9", "127.0.0.9"),
        ("localhost", "127.0.0.1"),
        ("127.0.0.1", "[::ffff:127.0.0.1]"),
        ("[::1]", "[::1]"),
    ],
)
def test_loopback_refuses_other_users_and_says_what_to_do(
    serve, config, read_as, ask_as, listen, dial
):
    if dial.startswith("[") and not has_ipv6():
        pytest.skip("there is no IPv6")
    server = serve(config, listen=f"{listen}:0")
    address = f"{dial}:{server.address.rpartition(':')[2]}"
    with ladle.Loader(address, "train") as loader:
        next(loader)
    assert "train" in ask_as(0, address, "ladle.v1.Ladle/ListPipelines")
    refusal = read_as(STRANGER, address)
    assert refusal.startswith("AccessError")
    for told in (refusal, ask_as(STRANGER, address, "list")):
        assert f"this call is from uid {STRANGER}" in told
        assert "--token-file" in told
        assert "--insecure" in told
    assert metrics(server)['ladle_auth_failures_total{reason="other_user"}'] >= 2


def test_another_user_gets_health_and_no_other_method(serve, config, run_as):
    server = serve(config)
    script = """
import sys, grpc
from devtools.raw_client import connect
from ladle import _schema
with connect(sys.argv[1]) as channel:
    print(channel.unary_unary("/grpc.health.v1.Health/Check")(b"").hex())
    for service in ("Ladle", "LabelStore"):
        for method in _schema._pool.FindServiceByName(f"ladle.v1.{service}").methods:
            print(channel.stream_stream(f"/ladle.v1.{service}/{method.name}")(iter([b""])).code())
"""
    health, *codes = run_as(STRANGER, sys.executable, "-c", script, server.address).split()
    assert health == "0801"
    assert len(codes) >= 10
    assert set(codes) == {"StatusCode.PERMISSION_DENIED"}


def test_a_server_admits_its_own_user_and_root(config, ask_as):
    command = ["ladle", "serve", config, "--listen=127.0.0.1:0", "--metrics-listen=off"]
    command += ["--cache-dir", "", "--exit-with-stdin"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes, **identity(OWNER)) as process:
        address = process.stdout.readline().split()[-1]
        told = {uid: ask_as(uid, address, "list") for uid in (OWNER, 0, STRANGER)}
    assert "ladle.v1.Ladle" in told[OWNER]
    assert "ladle.v1.Ladle" in told[0]
    assert f"admits only its own user (uid {OWNER})" in told[STRANGER]


def test_insecure_or_a_token_lets_other_users_in(serve, config, folder, ask_as):
    (folder / "tokens").write_text("secret\n")
    for listen in ("127.0.0.1:0", f"unix:{folder}/socket"):
        for options in ({"insecure": True}, {"token_file": folder / "tokens"}):
            with serve(config, listen=listen, **options) as server:
                told = ask_as(STRANGER, server.address, "list", "-H=authorization: Bearer secret")
            assert "ladle.v1.Ladle" in told


def test_a_user_who_is_let_in_gets_shared_memory(serve, config, read_as):
    server = serve(config, insecure=True)
    assert read_as(STRANGER, server.address) == "read"
    series = 'ladle_transport_batches_total{pipeline="train",transport="%s"}'
    wait_until(lambda: metrics(server)[series % "shared_memory"] > 0)
    assert metrics(server)[series % "grpc"] == 0


@pytest.mark.parametrize("listen", ["private", "unix:{}/socket"])
def test_a_unix_socket_refuses_other_users(serve, config, folder, read_as, run_as, listen):
    server = serve(config, listen=listen.format(folder))
    assert read(server, "train", 1)
    refusal = "this user may not open the server's socket"
    assert read_as(STRANGER, server.address).startswith(f"AccessError: {refusal}")
    assert refusal in run_as(STRANGER, "ladle", "bench", server.address, "train")


def test_a_private_server_has_a_closed_folder_and_hides_its_metrics(config):
    with ladle.serve(config) as server, ladle.serve(config) as second:
        scheme, _, path = server.address.partition(":")
        assert scheme == "unix"
        assert stat.S_IMODE(Path(path).parent.stat().st_mode) == 0o700
        assert metrics(server)["ladle_ready"] == 1
        for guess in ("/", "/metrics", urllib.parse.urlsplit(second.metrics_url).path):
            with pytest.raises(urllib.error.HTTPError) as refusal:
                scrape(urllib.parse.urljoin(server.metrics_url, guess))
            refusal.value.close()


def test_the_cache_shows_no_image_to_other_users(serve, config, folder):
    def mode_of(path):
        return stat.S_IMODE(path.stat().st_mode)

    cache = folder / "deep" / "cache"
    with serve(config, cache_dir=f"{cache}/") as server:
        read(server, "train", 1)
    (seek_points,) = cache.glob("*.seek1")
    assert (mode_of(cache), mode_of(seek_points)) == (0o700, 0o600)

    # As an earlier release left them. The folder may be one that the user shares on purpose.
    cache.chmod(0o755)
    seek_points.chmod(0o644)
    serve(config, cache_dir=cache)
    assert (mode_of(cache), mode_of(seek_points)) == (0o755, 0o600)
